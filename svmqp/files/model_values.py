"""Parameters and labels as strict JSON, and back, with their types."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import asdict
from datetime import date, datetime, time
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.kernels import RBF, Linear, Polynomial, Precomputed, Sigmoid

_KERNELS = (Linear, Polynomial, RBF, Sigmoid, Precomputed)


def encode(value: Any) -> Any:
    """What JSON lacks becomes `{type's name: contents}`."""
    value = value.item() if isinstance(value, np.generic) else value
    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
        return value
    if kind not in _CODECS:
        raise InputError(
            f"a model file cannot hold {value!r}, of type {kind.__name__}; use pickle for this model"
        )
    return {kind.__name__: _CODECS[kind][0](value)}


def decode(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((name, contents),) = value.items()
    return _DECODERS[name](contents)


def _encode_all(values: Any) -> list[Any]:
    return [encode(value) for value in values]


def _kernel_codec(kind: type) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    return asdict, lambda parameters: kind(**parameters)


_CODECS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    bytes: (bytes.hex, bytes.fromhex),
    list: (_encode_all, lambda items: list(map(decode, items))),
    tuple: (_encode_all, lambda items: tuple(map(decode, items))),
    dict: (
        lambda pairs: list(map(_encode_all, pairs.items())),
        lambda pairs: {decode(k): decode(v) for k, v in pairs},
    ),
    **{kind: (str, kind) for kind in (float, Decimal, Fraction)},
    **{kind: (kind.isoformat, kind.fromisoformat) for kind in (date, datetime, time)},
    **{kind: _kernel_codec(kind) for kind in _KERNELS},
}
_DECODERS = {kind.__name__: decoder for kind, (_, decoder) in _CODECS.items()}
