"""Reads users' tables as rows of named cells. Every cell of a text format stays text."""

import csv
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

from icltools.core.errors import UserError, choose, log
from icltools.core.jsonl import MAX_LINE_BYTES
from icltools.data.ingest.labels import FASTTEXT
from icltools.data.ingest.table import MAX_TITLE_LINES, TableFormat, TableRow

DELIMITERS = ("\t", ",", ";")
FIRST_LINES, MOST_QUOTED_LINES = 1000, 100_000


def plain_lines(name: str, lines: Iterable[str]) -> Iterator[TableRow]:
    return (TableRow(f"{name}:{n}", [("text", line)]) for n, line in enumerate(lines, 1) if line.strip())


def labelled_lines(name: str, lines: Iterable[str]) -> Iterator[TableRow]:
    for number, line in enumerate(lines, 1):
        if parts := line.split(maxsplit=1):
            if parts[-1].startswith(FASTTEXT) and len(parts) > 1:
                raise UserError(f"{name}:{number}: this row has several labels; give each row one")
            yield TableRow(f"{name}:{number}", [("label", parts[0]), ("text", "".join(parts[1:]))])


def delimited_rows(
    name: str,
    read: Callable[[], Iterator[str]],
    layout: TableFormat,
    is_header: Callable[[Sequence[str]], bool],
    wanted: str,
    tabs: bool,
) -> Iterator[TableRow]:
    csv.field_size_limit(MAX_LINE_BYTES)
    lines = list(islice(read(), layout.skip_rows + FIRST_LINES))
    start, delimiter, header = _find_header(name, lines, layout, is_header, wanted, tabs)
    quoted = _is_quoted(name, islice(read(), start, None), delimiter, layout.quotes)
    reader = csv.reader(
        islice(read(), start, None),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=quoted,
    )
    number, spanning = start + 1, []
    try:
        for cells in reader:
            if "".join(cells).strip():
                if len(cells) < len(header) or "".join(cells[len(header) :]).strip():
                    cause = _misfit(cells, header, delimiter, None if layout.columns else lines[:start])
                    raise UserError(f"{name}:{number}: {cause}")
                if start + reader.line_num > number:
                    spanning.append(number)
                yield TableRow(f"{name}:{number}", list(zip(header, cells, strict=False)), not layout.columns)
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{name}:{number}: {error}; if its quotes are plain text, give --quotes literal"
        ) from None
    if spanning and not layout.quotes and not layout.is_first_look:
        log.warning(
            "%s:%d: a quoted cell runs over several lines, here and in %d row(s) in all; "
            "if the quotes are plain text, give --quotes literal, else --quotes csv",
            *(name, spanning[0], len(spanning)),
        )


def _misfit(cells: Sequence[str], header: Sequence[str], delimiter: str, top: Sequence[str] | None) -> str:
    """`top` has the lines down to the header, if the file has one."""
    cause = f"{len(cells)} cells where there are {len(header)} columns"
    if len(cells) < len(header):
        return f"{cause}; fill the row in, or remove it"
    if top and (width := top[-1].count(delimiter) + 1) >= len(cells):
        names = ",".join([*header, *[header[-1]] * (width - len(header))])
        return (
            f"the text runs on into columns that have no name; to join them to `{header[-1]}`, "
            f"add --columns {shlex.quote(names)} --skip-rows {len(top)}"
        )
    title = f", or if line {len(top)} is a title, give --skip-rows {len(top)}" if top else ""
    return f"{cause}; put quotes around a text that contains {delimiter!r}{title}"


def _find_header(
    name: str,
    lines: list[str],
    layout: TableFormat,
    is_header: Callable[[Sequence[str]], bool],
    wanted: str,
    tabs: bool,
) -> tuple[int, str, Sequence[str]]:
    """The first line of data, the delimiter and the columns' names."""
    columns = layout.columns
    top = [(n, line) for n, line in enumerate(lines[: layout.skip_rows + MAX_TITLE_LINES]) if line.strip()]
    splits = [
        (n, d, next(csv.reader([line], delimiter=d, skipinitialspace=True)))
        for n, line in top
        for d in DELIMITERS
    ]
    if columns:
        fits = {delimiter: _fitting_rows(lines, delimiter, len(columns)) for delimiter in DELIMITERS}
        if top and not any(fits.values()):
            raise UserError(
                f"{name}: no row has the {len(columns)} cells of --columns; name every column (- skips one)"
            )
        return 0, "\t" if tabs and fits["\t"] else max(fits, key=fits.__getitem__), columns
    splits.sort(key=lambda split: (split[0], len(split[2]) == 1, len(split[2]) == 1 and split[1] != ","))
    for number, delimiter, cells in splits:  # a single column is read with a CSV file's quotes
        if is_header(cells):
            while not cells[-1].strip():
                cells.pop()
            return number + 1, delimiter, [cell.strip() for cell in cells]
    if not top:
        raise UserError(f"{name}: the file is empty")
    raise UserError(
        f"{name}: found no header with {wanted}; the file starts {top[0][1].strip()[:80]!r}. For other names "
        "give --column FIELD=NAME, or [columns] in a task file; for a file with no header, --columns (such "
        "as label,text); for lines of a label, a space and a text, --format lines"
    )


def _fitting_rows(lines: Sequence[str], delimiter: str, width: int) -> int:
    """How many of the first rows have this many cells, whether or not a quoted cell may span lines."""
    filled = list(islice((line for line in lines if line.strip()), 10 * MAX_TITLE_LINES))
    read = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    by_line = [next(read([line])) for line in filled[:MAX_TITLE_LINES]]
    by_quotes = list(islice(read(filled), MAX_TITLE_LINES))
    return max([len(cells) for cells in rows].count(width) for rows in (by_line, by_quotes))


def _is_quoted(name: str, lines: Iterator[str], delimiter: str, given: str | None) -> bool:
    """Quotes in a CSV file delimit cells. In a TSV file they may, or, as in GLUE's, they may be text."""
    if given:
        return choose("--quotes", given, {"csv": True, "literal": False})
    if delimiter != "\t":
        return True
    first = list(islice(lines, FIRST_LINES))
    body = "".join([*first, *islice((line for line in lines if '"' in line), MOST_QUOTED_LINES)])
    if '"' not in body:
        return False
    cell = r'(?<![^\t\r\n])"((?:[^"]|"")*+)"(?![^\t\r\n])'
    if '"' in (rest := re.sub(cell, "", body)):
        return False  # no program that quotes cells writes a bare quote
    inside = re.findall(cell, body)
    if any('""' in content for content in inside) or not re.search(r"[^\d\s.-]", rest):
        return True  # it doubles quotes, or it quotes every text
    raise UserError(
        f'{name}: the quotes around "{inside[0][:40]}" may be text or may mark a cell; '
        "give --quotes literal or --quotes csv"
    )
