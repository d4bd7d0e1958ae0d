"""The derivation of the SVM, with the user's own numbers."""

from svmqp.explanation.derivation import Explanation, explain

__all__ = ["Explanation", "explain"]
