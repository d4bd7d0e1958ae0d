"""Data files and model files."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from svmqp.files.data import Data
from svmqp.files.reading import read_data

if TYPE_CHECKING:
    from svmqp.files.libsvm_models import load_libsvm, save_libsvm
    from svmqp.files.models import load, save

__all__ = ["Data", "load", "load_libsvm", "read_data", "save", "save_libsvm"]

# These load scikit-learn, which takes a second.
_LAZY = {"save": "models", "load": "models", "save_libsvm": "libsvm_models", "load_libsvm": "libsvm_models"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
