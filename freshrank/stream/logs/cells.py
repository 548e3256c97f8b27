"""Ids, numbers and yes/no values as exports and spreadsheets write them."""

import math
import re
import unicodedata

from freshrank.events import Invalid
from freshrank.parsing import parse_id

WRONG_ENCODING = "wrong encoding"

_NULLS = frozenset(("null", "NULL", "Null", "nan", "NaN", "None", "N/A", "n/a", "#N/A", "<NA>", "\\N"))
_FLAGS = dict.fromkeys(("1", "true", "t", "yes", "y"), True) | dict.fromkeys(
    ("0", "false", "f", "no", "n"), False
)
_SPREADSHEET_ID = re.compile(r'(-?\d+)[.,]00?|="(.*)"|(-?\d[.,]\d+[eE]\+\d+)')
_CURRENCIES = "$€£¥₹ "
_UNDECODED = re.compile("[\udc80-\udcff]")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,. '’])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def as_text(cell: object) -> str:
    """A cell without its padding; empty if it holds nothing."""
    if cell is None:
        return ""
    text = str(cell).strip()
    return "" if text in _NULLS else text


def decoded(text: str) -> str:
    if not text.isascii() and _UNDECODED.search(text):
        raise Invalid(WRONG_ENCODING)
    return text


def read_id(cell: object, field: str) -> str:
    """
    >>> read_id(" 007", "user"), read_id("17850.0", "user"), read_id("-9223372036854775807", "user")
    ('007', '17850', '-9223372036854775807')
    """
    if not isinstance(cell, str):
        return parse_id(cell, field)
    text = as_text(cell)
    if not text.isalnum() and (match := _SPREADSHEET_ID.fullmatch(decoded(text))):
        if match[3]:
            # Its last digits are gone, so it would merge with other ids.
            raise Invalid(f"{field} rounded by a spreadsheet")
        text = match[1] or match[2]
    return parse_id(text, field)


def read_number(text: str, decimal: str | None = None) -> float | None:
    """A finite number, or None. `decimal` settles `1,234`; without it a lone mark is a decimal one.

    >>> read_number("2,5"), read_number("1.234,5"), read_number("1,234", "."), read_number("many")
    (2.5, 1234.5, 1234.0, None)
    """
    text = unicodedata.normalize("NFKC", text).replace("−", "-").strip(_CURRENCIES)
    if not text.isdecimal() and (grouped := _GROUPED.fullmatch(text)):
        mark = grouped[1]
        if not _AMBIGUOUS.fullmatch(text) or decimal not in (None, mark):
            text = text.replace(mark, "")
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None


def decimal_mark(text: str) -> str | None:
    """The decimal mark that this number proves its column to use, if any."""
    text = text.strip(_CURRENCIES)
    if _AMBIGUOUS.fullmatch(text):
        return None
    if (grouped := _GROUPED.fullmatch(text)) and grouped[1] in ".,":
        return "." if grouped[1] == "," else ","
    return next((mark for mark in ".," if mark in text), None)


def read_flag(text: str) -> bool | None:
    """True or false in any usual spelling, or None."""
    flag = _FLAGS.get(text.lower())
    if flag is None and (number := read_number(text)) in (0, 1):
        return number == 1
    return flag
