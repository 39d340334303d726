"""Tables as text, HTML, Markdown, LaTeX and CSV. Names in them are the user's, and stay text in each."""

import html
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

Rows = Sequence[Sequence[str]]  # the first holds the headings

_LATEX = {sign: "\\" + sign for sign in "&%$#_{}"} | {sign: "{" + sign + "}" for sign in "[]*"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}


def _on_one_line(cell: str) -> str:
    return " ".join(cell.split())


def text_table(rows: Rows) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def html_table(rows: Rows) -> str:
    def line(row: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"

    return "\n".join(("<table>", line(rows[0], "th"), *(line(row, "td") for row in rows[1:]), "</table>"))


def markdown_table(rows: Rows) -> str:
    def line(row: Sequence[str]) -> str:
        cells = (re.sub(r"[\\`*_<>|&~$]|(?<=\])\(", r"\\\g<0>", _on_one_line(cell)) for cell in row)
        return f"| {' | '.join(cells)} |\n"

    return "".join((line(rows[0]), "|---" * len(rows[0]) + "|\n", *map(line, rows[1:])))


def latex_table(rows: Rows) -> str:
    def line(row: Sequence[str]) -> str:
        return " & ".join(_on_one_line(cell).translate(str.maketrans(_LATEX)) for cell in row) + r" \\"

    opening = (r"% Needs \usepackage{booktabs}", r"\begin{tabular}{" + "l" * len(rows[0]) + "}", r"\toprule")
    return "\n".join((*opening, line(rows[0]), r"\midrule", *map(line, rows[1:]), r"\bottomrule", "\\end{tabular}\n"))


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""
    safe = table.replace(r"^(\s*[=+@-])", r"'\1", regex=True)
    safe.to_csv(path, index=False, float_format="%.10g", lineterminator="\n")
