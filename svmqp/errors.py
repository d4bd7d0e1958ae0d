"""Every error and warning that svmqp raises."""

from __future__ import annotations

from typing import Any


class SVMQPError(Exception):
    """The root of all svmqp errors."""


class InputError(SVMQPError, ValueError):
    """The data or an argument is unusable; the message says where."""


class NotSeparableError(SVMQPError):
    """No hard margin exists.

    Attributes:
        certificate: A `HullCertificate`: a point that lies in both classes' convex hulls.
    """

    def __init__(self, message: str, certificate: Any = None) -> None:
        super().__init__(message)
        self.certificate = certificate


class IndefiniteKernelError(SVMQPError):
    """The problem is not convex, and the backend needs it to be.

    Attributes:
        eigenvalue: A negative eigenvalue of the matrix; for a large one, of a principal block.
    """

    def __init__(self, message: str, eigenvalue: float = float("nan")) -> None:
        super().__init__(message)
        self.eigenvalue = eigenvalue


class TooLargeError(SVMQPError):
    """The job is past a stated limit, or needs more memory than is free."""


class BackendError(SVMQPError):
    """The backend gave no point at all."""


class UncertifiedWarning(UserWarning):
    """A result is returned without a certificate; the message gives the reason."""
