"""`read_data`: one way in for every data file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from svmqp.errors import InputError, TooLargeError
from svmqp.files.csv_data import read_csv
from svmqp.files.data import Data, Expected
from svmqp.files.svmlight import is_svmlight, read_svmlight
from svmqp.files.text import read_lines


def read_data(
    file: str | os.PathLike[str],
    label: str | int | None = None,
    *,
    model: Any = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> Data:
    """Read a CSV or LIBSVM/svmlight file, plain or compressed (.gz, .bz2, .xz).

    Args:
        file: Its path. The contents decide the format.
        label: A CSV file's label column: a name, a number from 1, or -1 for the last. None takes the
            column called "label", "class" or "target", or else the last; False means that there is none.
        model: A fitted model. X then has that model's columns, matched by name where both have names,
            and the labels may be absent.
        header: Whether a CSV file has a row of column names; None decides from the contents.
        decimal: A CSV file's decimal mark, "." or ","; None decides from the contents.
        encoding: The text's encoding. A byte-order mark is skipped.

    Returns:
        The data, which unpacks as `X, y`.

    Raises:
        InputError: The file is unreadable, malformed or ambiguous; the message gives the line and column.
        TooLargeError: It has over 2 GiB of text or a feature index over 2²⁴, or would not fit in memory.
    """
    if not isinstance(file, str | os.PathLike):
        raise InputError(f"file must be a path, not {type(file).__name__}")
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}")
    expected = None if model is None else Expected.by(model)
    try:
        lines = read_lines(Path(file), encoding)
        if not is_svmlight(lines):
            return read_csv(lines, label, expected, header, decimal)
        if label not in (None, False, 1, "1"):
            raise InputError("it is in svmlight format, where the label comes first; leave out --label")
        return read_svmlight(lines, expected, needs_labels=expected is None and label is not False)
    except (InputError, TooLargeError) as error:
        raise type(error)(f"{os.fspath(file)}: {error}") from None
