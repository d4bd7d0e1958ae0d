"""Prove a result in exact rational arithmetic, or enclose its optimum in balls."""

from svmqp.proof.prover import prove
from svmqp.proof.record import Proof

__all__ = ["Proof", "prove"]
