"""The exact solution for every C at once."""

from svmqp.path.regularization import Event, RegularizationPath, regularization_path

__all__ = ["Event", "RegularizationPath", "regularization_path"]
