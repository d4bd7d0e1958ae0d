"""Backends solve QPs and know nothing of SVMs."""

from svmqp.backends.dispatch import BUILT_IN, Backend, Runner, runner_for, solve

__all__ = ["BUILT_IN", "Backend", "Runner", "runner_for", "solve"]
