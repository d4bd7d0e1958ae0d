"""Turn a CSV file's table into numbers and labels."""

from __future__ import annotations

import math
from array import array
from collections import Counter

import numpy as np

from svmqp.errors import InputError
from svmqp.files.csv_columns import LABEL_NAMES, Columns, choose_columns
from svmqp.files.data import Data, Expected
from svmqp.files.header import Record, key
from svmqp.files.labels import parse_labels
from svmqp.files.sheet import Sheet
from svmqp.files.text import is_missing, is_number, quoted, why_not_finite

# Swapped, so that a point in a file of decimal commas fails to parse.
_SWAP_MARKS = str.maketrans(",.", ".,")


def read_csv(
    lines: list[str],
    label: str | int | None,
    expected: Expected | None,
    header: bool | None,
    decimal: str | None,
) -> Data:
    known = [
        *LABEL_NAMES,
        label,
        *([expected.label_name, *(expected.feature_names or ())] if expected else []),
    ]
    sheet = Sheet(lines, header, decimal, {key(name) for name in known if isinstance(name, str)})
    columns = choose_columns(sheet, label, expected)
    values, texts, numbers = array("d"), [], []
    for row in sheet.rows():
        values.extend(_features(sheet, columns, row))
        numbers.append(row.line)
        texts.append("" if columns.label is None else row.cells[columns.label])
    X = np.frombuffer(values).reshape(len(numbers), -1)
    names = None if sheet.names is None else tuple(sheet.names[column] for column in columns.features)
    if (column := columns.label) is None or (expected and all(map(is_missing, texts))):
        return Data(X, None, names, notes=tuple(columns.notes))
    y, spellings = parse_labels(texts, lambda row: sheet.place(numbers[row], column), sheet.decimal)
    if header is None and sheet.names is None and expected is None and _stands_alone(texts):
        raise InputError(
            f"{sheet.place(numbers[0], column)}: no other row has the label {quoted(texts[0])}, "
            "so this line may be data or a header; pass --header or --no-header"
        )
    label_name = str(column + 1) if sheet.names is None else sheet.names[column]
    position = sum(feature < column for feature in columns.features)
    return Data(X, y, names, label_name, spellings, notes=tuple(columns.notes), label_position=position)


def _stands_alone(labels: list[str]) -> bool:
    """Whether the first label is the only word that does not recur, as a column's name would be."""
    singles = [label for label, count in Counter(labels).items() if count == 1]
    return singles == labels[:1] and not is_number(labels[0]) and len(set(labels)) > 2


def _features(sheet: Sheet, columns: Columns, row: Record) -> list[float]:
    for column in columns.blank:
        if row.cells[column]:
            raise InputError(
                f"{sheet.place(sheet.sample[0].line, column)}: a missing value, "
                f"where line {row.line} has {quoted(row.cells[column])}"
            )
    cells = [row.cells[column] for column in columns.features]
    if (values := _parse(cells, sheet.decimal)) is not None:
        return values
    column = next(i for i in columns.features if _parse([row.cells[i]], sheet.decimal) is None)
    raise InputError(f"{sheet.place(row.line, column)}: {_complaint(sheet, row, column)}")


def _parse(cells: list[str], decimal: str) -> list[float] | None:
    """None unless every cell is a finite number."""
    try:
        values = list(
            map(float, cells if decimal == "." else (cell.translate(_SWAP_MARKS) for cell in cells))
        )
    except ValueError:
        return None
    return values if all(map(math.isfinite, values)) and "_" not in "".join(cells) else None


def _complaint(sheet: Sheet, row: Record, column: int) -> str:
    cell = row.cells[column]
    complaint = why_not_finite(cell)
    if is_missing(cell):
        return f"{complaint}; fill it in, or remove the row"
    ungrouped = "".join(cell.split()).translate(str.maketrans("", "", ",.'’"))
    if ungrouped != cell and is_number(ungrouped) and "e" not in cell.lower():
        return (
            f"{complaint} with the decimal mark '{sheet.decimal}'; use one mark, and no thousands separators"
        )
    if not any(is_number(other.cells[column]) for other in sheet.sample):
        return f"{complaint}; remove this text column or encode it as numbers, or name it with --label"
    if sheet.names is None and row.line == sheet.sample[0].line:
        return f"{complaint}; if this line names the columns, pass --header"
    return complaint
