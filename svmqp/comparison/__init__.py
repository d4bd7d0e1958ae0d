"""Solve one SVM by every route, and say whether the answers agree."""

from svmqp.comparison.routes import compare
from svmqp.comparison.table import Comparison, Row

__all__ = ["Comparison", "Row", "compare"]
