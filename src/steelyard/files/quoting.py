"""Two other ways of writing cells, rewritten as standard CSV with the same lines.

Spark, MySQL and R put a backslash before a quote. The csv module's `escapechar` would read that,
but would also take the backslash from an unquoted path or null mark. pandas leaves a cell
unquoted though it holds a carriage return.
"""

import re
from collections import Counter

import polars as pl

ESCAPED_QUOTE = b'\\"'

_DOUBLING = rb'(?:[^"]++|"")*+'
_ESCAPING = rb'(?:[^"\\]++|\\.|"")*+'
_ESCAPE = re.compile(rb'\\([\\"\n])')


def may_have_escapes(text: bytes) -> bool:
    return b"\\" in text and (ESCAPED_QUOTE in text or (b"\\\\" in text and b'"' in text))


def count_unescaped_quotes(text: bytes) -> int:
    return _ESCAPE.sub(b"", text).count(b'"')


def with_literal_cells_quoted(text: bytes, width: int) -> bytes:
    """For tabs with no quoting, where a quote is one more character, as a carriage return is."""

    def standard(found: re.Match[bytes]) -> bytes:
        cells = found[0].split(b"\t")
        return b"\t".join(map(_quoted, cells)) if len(cells) == width else found[0]

    return re.sub(rb"[^\r\n](?:[^\n]*[^\r\n])?", standard, text)


def _quoted(cell: bytes) -> bytes:
    return b'"%b"' % cell.replace(b'"', b'""') if b'"' in cell or b"\r" in cell else cell


class Quoting:
    """The cells between one separator, of which a space stands for tabs too."""

    def __init__(self, separator: str) -> None:
        self._separator = separator.encode()
        mark = rb" \t" if separator == " " else re.escape(self._separator)
        start, end = rb"(?<![^\r\n%b])" % mark, rb"(?![^\r\n%b])" % mark
        pad = b"" if separator == " " else b" *+"
        doubling, escaping = (b'%b"%b"%b' % (pad, it, end) for it in (_DOUBLING, _ESCAPING))
        self._doubling = re.compile(start + doubling)
        self._escaping = re.compile(start + escaping, re.DOTALL)
        bare = rb'(?:[^"\\\r\n%b]++|\\[^\r\n%b])++%b' % (mark, mark, end)
        self._escaped_cell = re.compile(rb"%b(?:(%b)|%b)" % (start, escaping, bare), re.DOTALL)
        cell = rb'(?:%b|(?:[^\r\n%b]++|\r(?!"))*+)' % (doubling, mark)
        self._cell = re.compile(rb"[%b](%b)" % (mark, cell))
        self._row = re.compile(rb"%b(?:[%b]%b)*+(\r*\n|\Z)?" % (cell, mark, cell))

    def has_stray_quotes(self, text: bytes, escaping: bool = False) -> bool:
        """Polars' regular expressions tell this several times quicker than `re` counts them."""
        ends = r"\r\n\t " if self._separator == b" " else rf"\r\n\x{self._separator[0]:02x}"
        inner = r'[^"\\]|\\.' if escaping else '[^"]'
        cells = rf'(?s)\A(?:(?: *"(?:{inner}|"")*"|[^"{ends}]*)(?:[{ends}]|\z))*\z'
        return not pl.Series([text.decode(errors="replace")]).str.contains(cells).item()

    def shows_escapes(self, text: bytes) -> bool | None:
        """Whether a backslash escapes a quote, or ends a cell as in a path. None if either may.

        The right reading leaves fewer quotes outside whole quoted cells.
        """
        if ESCAPED_QUOTE not in text:
            return None
        if not self.has_stray_quotes(text):
            return False if self.has_stray_quotes(text, escaping=True) else None
        doubled, escaped = (
            it.sub(b"", text).count(b'"') for it in (self._doubling, self._escaping)
        )
        return None if doubled == escaped else escaped < doubled

    def without_escapes(self, text: bytes) -> bytes:
        def standard(found: re.Match[bytes]) -> bytes:
            cell, is_quoted = found[0], found[1] is not None
            if (b"\\" if is_quoted else ESCAPED_QUOTE) not in cell:
                return cell
            cell = _ESCAPE.sub(lambda it: it[1].replace(b'"', b'""'), cell)
            return cell if is_quoted else b'"%b"' % cell

        return self._escaped_cell.sub(standard, text)

    def width_at_line_feeds(self, text: bytes) -> int:
        """The usual number of cells from one line feed to the next, or 0 if rows end otherwise."""
        rows = (it[0].strip(b"\r\n") for it in self._row.finditer(text) if it[1])
        widths = Counter(len(self._cells(row)) for row in rows if row and b"\r" not in row)
        return max(widths, key=lambda width: (widths[width], width), default=0)

    def with_returns_quoted(self, text: bytes, width: int) -> bytes:
        """A carriage return is part of a cell if its line then has the table's width."""

        def standard(found: re.Match[bytes]) -> bytes:
            row = found[0].strip(b"\r\n")
            if b"\r" not in row or found[1] is None or len(cells := self._cells(row)) != width:
                return found[0]
            for at, cell in enumerate(cells):
                if b"\r" in cell and not self._doubling.fullmatch(cell):
                    cells[at] = _quoted(cell)
            return found[0].replace(row, self._separator.join(cells), 1)

        return self._row.sub(standard, text)

    def _cells(self, row: bytes) -> list[bytes]:
        return self._cell.findall(self._separator + row)
