"""CSV and its relatives: finds the delimiter and the header, and splits rows.

The standard library splits the rows because DuckDB's reader numbers no lines, and on a ragged file either
stops (strict) or drops the extra cells unseen (lenient).
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import islice

from freshrank.events import FreshrankError
from freshrank.stream.logs import names
from freshrank.stream.logs.files import LogFile
from freshrank.stream.logs.options import LogOptions
from freshrank.stream.logs.table import Row, Table

DELIMITERS = (",", ";", "\t", "|", "::")
HEAD_LINES = 200
MAX_LINES_IN_A_ROW = 500
CUT_OFF = "cut-off last line"

Line = tuple[int, str, str | None]


def read_delimited(file: LogFile, options: LogOptions, pad: bool) -> Table:
    """`pad` fills a short row with empty cells; without it the row is unusable."""
    head = list(islice(file.lines(options.encoding), HEAD_LINES))
    if any("\0" in text for _, text, _ in head[:1]):
        raise FreshrankError(f"{file.name} is not {options.encoding} text: try --encoding utf-16")
    choices = (options.delimiter,) if options.delimiter else DELIMITERS
    tried = {choice: [row for row in _split(head, choice) if _is_filled(row)] for choice in choices}
    delimiter = max(tried, key=lambda choice: _fit(tried[choice], options))
    first = tried[delimiter]
    if not first:
        return Table(file.name, [], lambda: iter(()))

    # Below the first row, a cell that starts with a digit marks data, whatever words stand beside it.
    wordy = [first[0], *(row for row in first[1:] if not any(cell.strip()[:1].isdigit() for cell in row[1]))]
    start = max(wordy, key=lambda row: _names_in(row[1], options))
    named = _names_in(start[1], options) >= 2
    if not named:
        width = Counter(_width(cells) for _, cells, _ in first).most_common(1)[0][0]
        start = next(row for row in first if _width(row[1]) >= width)
    line, cells, _ = start
    has_header = options.header
    if has_header is None:
        has_header = named or _is_header(cells, [row[1] for row in first if row[0] > line], options)
    if has_header:
        columns = [cell.strip() for cell in cells[: _width(cells)]]
    else:
        width = Counter(len(cells) for _, cells, _ in first).most_common(1)[0][0]
        line, columns = 0, [str(at + 1) for at in range(width)]

    def rows() -> Iterator[Row]:
        split = _split(islice(file.lines(options.encoding), line, None), delimiter)
        return _fitted(split, len(columns), cells if has_header else None, pad)

    return Table(file.name, columns, rows, has_header, delimiter)


def _is_filled(row: Row) -> bool:
    return not row[2] and _width(row[1]) > 0


def _width(cells: list[str]) -> int:
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def _names_in(cells: list[str], options: LogOptions) -> int:
    """How many column names the row holds. Two make it a header."""
    given = {names.simplify(name) for name in options.columns.values() if not name.isdecimal()}
    found = {name for name in map(names.simplify, cells[:64]) if name in given or names.is_known(name)}
    return len(found)


def _fit(rows: list[Row], options: LogOptions) -> tuple[bool, int, int]:
    """Ranks delimiters: one that reveals a header, then one that gives the most rows of one width."""
    widths = Counter(len(cells) for _, cells, _ in rows if len(cells) > 1)
    width, count = widths.most_common(1)[0] if widths else (0, 0)
    return any(len(cells) > 1 and _names_in(cells, options) >= 2 for _, cells, _ in rows[:30]), count, width


def _is_header(cells: list[str], below: list[list[str]], options: LogOptions) -> bool:
    """Whether a row of mostly unknown words names columns: a word stands above cells with digits."""
    digit = re.compile(r"\d").search
    if any(cell.strip().isdecimal() for cell in cells):
        return False
    if _names_in(cells, options) or not any(name.isdecimal() for name in options.columns.values()):
        return True
    return any(
        cell.strip() and not digit(cell) and all(digit(row[at]) for row in below if at < len(row))
        for at, cell in enumerate(cells)
    )


def _split(lines: Iterable[Line], delimiter: str) -> Iterator[Row]:
    source = iter(lines)
    ahead: deque[Line] = deque()
    previous = [""]
    while line := (ahead.popleft() if ahead else next(source, None)):
        number, text, problem = line
        if problem:
            yield number, [text], problem
        elif '"' not in text:
            cells = text.removesuffix("\n").split(delimiter)
            cut = text[-1] != "\n" and _is_cut_time(cells[-1], previous[-1])
            yield number, cells, CUT_OFF if cut else None
            previous = cells
        elif quoted := _split_quoted(text, delimiter, ahead, source):
            yield number, quoted, None
        else:
            yield number, [text.rstrip("\n")], "unclosed quote" if text[-1] == "\n" else CUT_OFF


def _is_cut_time(cell: str, above: str) -> bool:
    """A time that lost its end still reads as a time, but is shorter than the one above it."""
    full = re.fullmatch(r"1\d{9}(\d{3})*", above)
    return bool(full and cell.isdecimal() and len(cell) < len(above) and cell[:2] == above[: len(cell[:2])])


def _split_quoted(text: str, delimiter: str, ahead: deque[Line], source: Iterator[Line]) -> list[str] | None:
    """A row that may go on over later lines. If its quote never closes, those go back into `ahead`."""
    mark = delimiter if len(delimiter) == 1 else "\x1f"
    taken: list[Line] = []

    def feed() -> Iterator[str]:
        yield text.replace(delimiter, mark)
        while len(taken) < MAX_LINES_IN_A_ROW and (line := ahead.popleft() if ahead else next(source, None)):
            taken.append(line)
            yield line[1].replace(delimiter, mark)
        raise csv.Error

    try:
        cells = next(csv.reader(feed(), delimiter=mark, skipinitialspace=True))
        if taken:
            # Only a strict reading tells a line break in a cell from a stray quote that ate good rows.
            whole = [part.replace(delimiter, mark) for part in (text, *(line[1] for line in taken))]
            next(csv.reader(whole, delimiter=mark, skipinitialspace=True, strict=True))
    except csv.Error:
        ahead.extendleft(reversed(taken))
        return None
    return cells if mark == delimiter else [cell.replace(mark, delimiter) for cell in cells]


def _fitted(rows: Iterator[Row], width: int, header: list[str] | None, pad: bool) -> Iterator[Row]:
    """Rows of the header's width. Empty rows and repeats of the header, as in joined files, are left out."""
    for row in rows:
        number, cells, problem = row
        if problem:
            yield row
        elif not (cells[0].strip() or _width(cells)) or (
            header and cells[0].removeprefix("\ufeff") == header[0] and cells[1:] == header[1:]
        ):
            continue
        elif len(cells) == width:
            yield row
        elif _width(cells) > width:
            yield number, cells, "too many cells"
        elif len(cells) > width or pad:
            yield number, (cells + [""] * width)[:width], None
        else:
            yield number, cells, "too few cells"
