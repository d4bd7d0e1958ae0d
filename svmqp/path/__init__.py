"""The exact solution for every C at once."""

from svmqp.path.regularization import MOST_ROWS, Event, RegularizationPath, regularization_path

__all__ = ["MOST_ROWS", "Event", "RegularizationPath", "regularization_path"]
