"""The whole way through: formulation, backend, refinement and check."""

from svmqp.fitting.pipeline import fit, fit_problem
from svmqp.fitting.separability import HullCertificate

__all__ = ["HullCertificate", "fit", "fit_problem"]
