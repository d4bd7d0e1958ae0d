"""Each line is written once, in Unicode, and set either as text or as LaTeX.

The LaTeX keeps to what both MathJax and amsmath know, and is all ASCII.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

_TERMS_PER_LINE = 6
_ROW_END = r"\\[3pt]"  # room for fractions
_LOWERED, _LEVEL = "₀₁₂₃₄₅₆₇₈₉ᵢⱼ", "0123456789ij"
_SYMBOLS = str.maketrans({
    "α": r"\alpha ", "ξ": r"\xi ", "μ": r"\mu ", "φ": r"\varphi ", "Σ": r"\sum ", "∂": r"\partial ",
    "½": r"\tfrac{1}{2}", "‖": r"\Vert ", "²": "^{2}", "ᵀ": r"^{\top}", "·": r"\cdot ", "−": "-",
    "≥": r"\ge ", "≤": r"\le ", "⇒": r"\Rightarrow ", ",": r",\,", "∞": r"\infty ", "≠": r"\ne ",
})  # fmt: skip
# MathJax and TeX treat escapes inside \text differently, so these stand outside it.
_SPECIALS = {c: "\\" + c for c in "#$%&_{}"} | {c: "{" + c + "}" for c in "<>|"}
_SPECIALS |= {"\\": r"\backslash ", "^": r"\hat{\,}", "~": r"{\sim}"}


class Piece(NamedTuple):
    text: str
    latex: str


def maths(formula: str) -> Piece:
    latex = re.sub(r"(\d)e([+-])0*(\d+)", lambda m: rf"{m[1]}\times 10^{{{int(m[2] + m[3])}}}", formula)
    latex = re.sub(r"(\d+)/(\d+)", r"\\tfrac{\1}{\2}", latex)
    latex = re.sub(
        f"[{_LOWERED}]+", lambda m: f"_{{{m[0].translate(str.maketrans(_LOWERED, _LEVEL))}}}", latex
    )
    return Piece(formula, latex.translate(_SYMBOLS))


def words(text: str) -> Piece:
    """Any text, such as a user's label, which can never become markup."""

    def set_run(match: re.Match[str]) -> str:
        return (
            rf"\text{{{match[1]}}}"
            if match[1]
            else _SPECIALS.get(match[0], rf"\text{{[U+{ord(match[0][0]):04X}]}}")
        )

    return Piece(text, re.sub(r"([A-Za-z0-9 .,:;()'+=/*!?@\[\]-]+)|.", set_run, text, flags=re.DOTALL))


def line(template: str) -> Piece:
    """Our own words, with formulas between dollar signs."""
    return joined(maths(part) if i % 2 else words(part) for i, part in enumerate(template.split("$")))


def joined(pieces: Iterable[Piece]) -> Piece:
    texts, latexes = zip(*pieces, strict=True)
    return Piece("".join(texts), "".join(latexes))


def number(value: Any) -> str:
    """A fraction as it is; a float as it was written if that is short, and otherwise to six digits."""
    if value < 0:
        return "−" + number(-value)
    if isinstance(value, Fraction):
        return str(value)
    written = f"{float(value) + 0.0:.9g}"
    return written.replace("inf", "∞") if float(written) == value else f"{value:.6g}"


def vector(values: Iterable[Any]) -> str:
    return f"({', '.join(map(number, values))})"


def named(symbol: str, index: int) -> str:
    return symbol + str(index).translate(str.maketrans(_LEVEL, _LOWERED))


def terms(coefficients: Iterable[Any], symbols: Iterable[str]) -> list[str]:
    """The nonzero terms of a linear combination, each after its sign."""
    parts = []
    for coefficient, symbol in zip(coefficients, symbols, strict=True):
        size = number(abs(coefficient))
        size = size if not symbol else "" if size == "1" else size + "·"
        if coefficient != 0:
            parts.append(f"{'−' if coefficient < 0 else '+'} {size}{symbol}")
    return parts


def sum_lines(
    start: str, parts: Sequence[str], end: str = "", per_line: int = _TERMS_PER_LINE
) -> list[Piece]:
    """A sum of `terms`, broken into lines."""
    rows = [" ".join(parts[i : i + per_line]) for i in range(0, len(parts), per_line)] or ["0"]
    rows[0] = start + re.sub(r"^\+ |^(−) ", r"\1", rows[0])
    rows[-1] += end
    return [maths(rows[0]), *(joined([Piece("    ", r"\qquad {}"), maths(row)]) for row in rows[1:])]


def matrix(name: str, rows: Sequence[Sequence[Any]]) -> Piece:
    cells = [[maths(number(value)) for value in row] for row in rows]
    starts = [f"{name} = ", *[" " * (len(name) + 3)] * (len(cells) - 1)]
    text = "\n".join(f"{start}[ {row} ]" for start, row in zip(starts, _aligned(cells), strict=True))
    return Piece(text, rf"{maths(name).latex} = \left[{_array(cells)}\right]")


def table(columns: Mapping[str, Sequence[Piece]]) -> Piece:
    cells = [[line(heading) for heading in columns], *map(list, zip(*columns.values(), strict=True))]
    return Piece("\n".join(_aligned(cells)), _array(cells).replace(_ROW_END, r"\\ \hline", 1))


def _aligned(cells: list[list[Piece]]) -> list[str]:
    widths = [max(len(cell.text) for cell in column) for column in zip(*cells, strict=True)]
    return [
        "  ".join(cell.text.rjust(width) for cell, width in zip(row, widths, strict=True)) for row in cells
    ]


def _array(cells: list[list[Piece]]) -> str:
    """Unlike bmatrix, an array may have more than ten columns."""
    body = f" {_ROW_END}\n".join(" & ".join(cell.latex for cell in row) for row in cells)
    return f"\\begin{{array}}{{{'r' * len(cells[0])}}}\n{body}\n\\end{{array}}"


@dataclass(frozen=True)
class Section:
    title: str
    lines: list[Piece]

    @property
    def text(self) -> str:
        return "\n".join(
            [self.title, *("  " + row for piece in self.lines for row in piece.text.split("\n"))]
        )

    @property
    def latex(self) -> str:
        rows = [rf"&\textbf{{{self.title}}}", *(rf"&\quad {piece.latex}" for piece in self.lines)]
        return "\\begin{align*}\n" + " \\\\\n".join(rows) + "\n\\end{align*}"
