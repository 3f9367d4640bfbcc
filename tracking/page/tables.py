"""Export of a table to CSV and LaTeX, with its strings escaped in both."""

import csv
import io
import re
from collections.abc import Iterator

from tracking.page.page import Table
from tracking.spreadsheet import escape_formula

_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "`": r"\`{}",
    "α": r"$\alpha$",
    "≤": r"$\leq$",
    "×": r"$\times$",
    "₂": r"$_2$",
}
# Latin-1 letters are safe, except for the four that pdfLaTeX's default font lacks.
_UNSAFE_CHARACTER = re.compile(rf"[{re.escape(''.join(_LATEX_ESCAPES))}ÐÞðþ]|[^ -~°µ²³À-ÿ]")


def to_csv(table: Table) -> str:
    """Returns `table` as CSV. Cell notes and group headings get separate columns."""
    rows = [row for row in table.rows if not isinstance(row, str)]
    note_columns = {index for row in rows for index, cell in enumerate(row) if cell.note}
    group_cells = ["Dataset"] if len(rows) < len(table.rows) else []

    def format_row(texts: Iterator[tuple[str, str]]) -> list[object]:
        cells = (pair if index in note_columns else pair[:1] for index, pair in enumerate(texts))
        return [
            escape_formula(text)
            for text in [*group_cells, *(text for pair in cells for text in pair)]
        ]

    writer = csv.writer(file := io.StringIO(), lineterminator="\n")
    writer.writerow(format_row((name, f"{name}, interval") for name in table.header))
    for row in table.rows:
        if isinstance(row, str):
            group_cells = [row]
        else:
            writer.writerow(
                format_row(
                    (_strip_thousands_separators(cell.text), cell.note.strip("()")) for cell in row
                )
            )
    return file.getvalue()


def to_latex(table: Table) -> str:
    """Returns `table` as a `tabular` environment, which requires the booktabs package."""
    lines = []
    for row in table.rows:
        if isinstance(row, str):
            lines.append(
                rf"\multicolumn{{{len(table.header)}}}{{l}}{{\textbf{{{_escape_latex(row)}}}}}"
            )
            continue
        texts = (_escape_latex(f"{cell.text} {cell.note}") for cell in row)
        lines.append(
            " & ".join(
                text if cell.n_columns == 1 else rf"\multicolumn{{{cell.n_columns}}}{{l}}{{{text}}}"
                for cell, text in zip(row, texts, strict=True)
            )
        )
    return "\n".join(
        [
            f"% {_escape_latex(f'{table.title}. {table.caption}')}",
            rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
            r"\toprule",
            " & ".join(map(_escape_latex, table.header)) + r" \\",
            r"\midrule",
            *(rf"{line} \\" for line in lines),
            r"\bottomrule",
            "\\end{tabular}\n",
        ]
    )


def _strip_thousands_separators(text: str) -> str:
    return text.replace(",", "") if re.fullmatch(r"-?\d{1,3}(,\d{3})+", text) else text


def _escape_latex(text: str) -> str:
    """Escapes `text`, writing a character that pdfLaTeX cannot typeset as its code point."""
    single_line = " ".join(text.split())
    return _UNSAFE_CHARACTER.sub(
        lambda match: _LATEX_ESCAPES.get(match[0], f"(U+{ord(match[0]):04X})"), single_line
    )
