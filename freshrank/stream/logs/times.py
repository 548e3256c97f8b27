"""Times as logs spell them. A time without a zone is in UTC, whatever the machine's zone."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from freshrank.events import FreshrankError, Invalid
from freshrank.parsing import parse_time
from freshrank.stream.logs.cells import read_number

_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:n]: at for at, name in enumerate(_MONTHS.split(), 1) for n in (3, 4, 9)}
_EXCEL_DAYS_TO_1970 = 25569
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?")
_ROUNDED = re.compile(r"\d([.,]\d{1,7})?[eE]\+?\d+")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +", re.I)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
_DATES = [
    re.compile(pattern, re.I)
    for pattern in (
        r"(?P<year>\d{4})[-/. ] ?(?P<month>\d\d?|[a-z]+)[-/. ] ?(?P<day>\d\d?)",
        r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?P<month>[a-z]+)\.?,?[-/ ]?(?P<year>\d{4}|\d\d)",
        r"(?P<month>[a-z]+)\.?[-/ ](?P<day>\d\d?)(?:st|nd|rd|th)?,?[-/ ](?P<year>\d{4})",
    )
]
CLOCK = re.compile(
    r"(?P<hour>\d\d?)(?=[:.]\d| ?[ap])(?:[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?:z|utc|gmt)? ?"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?|(?P<zone>[a-z_]+/[a-z_/]+))?",
    re.I,
)


def time_reader(
    file: str, sample: list[str], time_format: str | None, day_first: Callable[[], bool]
) -> Callable[[str], float]:
    """Reads one column's text as epoch seconds. `day_first` is asked only if a date needs it."""
    if time_format is None and _mostly(sample, _COMPACT_DATE.fullmatch):
        time_format = _COMPACT[len(next(filter(_COMPACT_DATE.fullmatch, sample)))]
    if time_format is None and _mostly(sample, lambda text: 30_000 < (read_number(text) or 0) < 60_000):
        raise FreshrankError(
            f"{file}: a time such as {sample[0]!r} could be a spreadsheet's day number or epoch seconds; "
            "add --time-format excel or --time-format epoch"
        )

    @lru_cache(maxsize=4096)
    def spelled(text: str) -> float:
        try:
            if time_format == "excel":
                days = read_number(text)
                return parse_time(None if days is None else round((days - _EXCEL_DAYS_TO_1970) * 86400, 3))
            if time_format and time_format != "epoch":
                return parse_time(datetime.strptime(text, time_format))
            if _ROUNDED.fullmatch(text):
                raise Invalid("time rounded by a spreadsheet")
            number = read_number(text)
            return parse_time(number if number is not None else _read_date(text, day_first))
        except Invalid:
            raise
        except (ValueError, KeyError, OSError, re.error):
            raise Invalid("bad time") from None

    def read(text: str) -> float:
        if not text:
            raise Invalid("missing time")
        return parse_time(float(text)) if plain and text.isdecimal() else spelled(text)

    plain = time_format in (None, "epoch")
    return read


def looks_like_times(sample: list[str]) -> bool:
    """Whether a column holds dates or epoch times of this era, and not counts or durations."""

    def is_time(text: str) -> bool:
        if (number := read_number(text)) is not None:
            return number > 5e8 or bool(_COMPACT_DATE.fullmatch(text))
        text = _WEEKDAY.sub("", text)
        return any(pattern.match(text) for pattern in (_YEAR_LAST, *_DATES))

    return _mostly(sample, is_time)


def find_day_first(times: Iterable[tuple[str, int, str]]) -> bool:
    """Whether days come before months, as proved by a whole log's (file, line, time)."""
    seen: dict[str, str] = {}
    for file, line, text in times:
        if (match := _YEAR_LAST.match(_WEEKDAY.sub("", text))) and int(match[1]) != int(match[3]):
            first, second = int(match[1]), int(match[3])
            # 24/01/02 proves nothing, since it may start with its year.
            has_year = len(match[4]) == 4 or match[2] == "."
            kind = "day" if second <= 12 < first and has_year else "month" if first <= 12 < second else "open"
            seen.setdefault(kind, f"{text!r} ({file} line {line})")
    remedy = "add --day-first or --month-first"
    if "day" in seen and "month" in seen:
        raise FreshrankError(f"{seen['day']} has the day first but {seen['month']} the month; {remedy}")
    if set(seen) == {"open"}:
        raise FreshrankError(f"cannot tell the day from the month in {seen['open']}; {remedy}")
    return "day" in seen


def _mostly(sample: list[str], test: Callable[[str], object]) -> bool:
    return sum(bool(test(text)) for text in sample) > 0.8 * len(sample)


def _read_date(text: str, day_first: Callable[[], bool]) -> datetime:
    try:
        # `fromisoformat` would read the 08.26 of a typed clock as 8 hours and 0.26 seconds.
        if ":" in text or "." not in text:
            return datetime.fromisoformat(text)
    except ValueError:
        pass
    text = _WEEKDAY.sub("", " ".join(text.split()))
    if match := _YEAR_LAST.match(text):
        day, month = (match[1], match[3]) if day_first() else (match[3], match[1])
        year = match[4]
    elif match := next(filter(None, (pattern.match(text) for pattern in _DATES)), None):
        year, month, day = match["year"], match["month"], match["day"]
    else:
        raise ValueError(text)
    full_year = int(year) if len(year) == 4 else datetime.strptime(year, "%y").year
    date = datetime(full_year, int(month) if month.isdecimal() else _MONTH[month.lower()], int(day))
    rest = text[match.end() :].lstrip(",:Tt ").removeprefix("at ")
    return _at_clock(date, rest) if rest else date


def _at_clock(date: datetime, text: str) -> datetime:
    if not (clock := CLOCK.fullmatch(text)):
        raise ValueError(text)
    hour = int(clock["hour"])
    if clock["half"] and hour <= 12:
        hour = hour % 12 + 12 * (clock["half"].lower() == "p")
    zone: tzinfo = ZoneInfo(clock["zone"]) if clock["zone"] else UTC
    if clock["sign"]:
        offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
        zone = timezone(offset if clock["sign"] == "+" else -offset)
    seconds = float((clock["second"] or "0").replace(",", "."))
    if seconds >= 61:
        raise ValueError(text)
    return date.replace(hour=hour, minute=int(clock["minute"] or 0), tzinfo=zone) + timedelta(seconds=seconds)
