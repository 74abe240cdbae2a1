"""A report's paragraphs and tables, as text for a terminal and as HTML for a notebook."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

# A notebook would otherwise typeset whatever stands between two dollar signs.
_NO_MATHS = "tex2jax_ignore mathjax_ignore"


class Table(NamedTuple):
    heading: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: int = 1  # so many columns are aligned left, and the others right


Part = str | Table


def as_text(parts: Iterable[Part]) -> str:
    return "\n\n".join(part if isinstance(part, str) else _text_table(part) for part in parts)


def as_html(parts: Iterable[Part]) -> str:
    blocks = [_element("p", part) if isinstance(part, str) else _html_table(part) for part in parts]
    return f'<div class="{_NO_MATHS}">{"".join(blocks)}</div>'


def _text_table(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(table.heading, *table.rows, strict=True)]

    def line(row: Sequence[str]) -> str:
        return "  ".join(
            cell.ljust(widths[at]) if at < table.left else cell.rjust(widths[at])
            for at, cell in enumerate(row)
        )

    return "\n".join(map(line, [table.heading, *table.rows]))


def _html_table(table: Table) -> str:
    def line(tag: str, row: Sequence[str]) -> str:
        cells = [_element(tag, cell, "left" if at < table.left else "right") for at, cell in enumerate(row)]
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(line("td", row) for row in table.rows)
    return f"<table><thead>{line('th', table.heading)}</thead><tbody>{body}</tbody></table>"


def _element(tag: str, text: str, side: str = "left") -> str:
    """All text enters the HTML here, since names of files, labels and methods are the user's."""
    from html import escape

    lines = escape(text).replace("\n", "<br>")
    return f'<{tag} style="text-align: {side}">{lines}</{tag}>'
