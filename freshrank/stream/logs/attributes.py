"""Gives the text cells of an attribute column their type, from the column's name and first values."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import msgspec

from freshrank.stream.logs import names
from freshrank.stream.logs.cells import as_text, decimal_mark, decoded, read_id, read_number
from freshrank.stream.logs.table import Table

_ID_WORDS = {"id", "ids", "code", "sku", "asin", "isbn", "ean", "upc", "gtin", "zip", "zipcode", "postcode"}
_TEXT_WORDS = {"title", "name", "description", "summary", "text", "url", "brand"}
_LIST_WORDS = {"tag", "tags", "genre", "genres", "categories", "keywords", "labels", "ids"}
_VECTOR_WORDS = {"vector", "embedding", "embeddings", "emb", "vec"}

Reader = Callable[[Any], object]


def attribute_reader(table: Table, column: int, is_category: bool = False) -> Reader:
    """Turns a cell into an attribute's value, or None."""
    words = names.words(table.columns[column]) or [""]
    is_id = words[-1] in _ID_WORDS
    is_list = is_category or words[-1] in _LIST_WORDS
    convert: Callable[[str], object]
    if is_list:
        convert = _labels
    elif is_id:
        convert = _label
    elif words[-1] in _TEXT_WORDS or table.delimiter is None:  # JSON's values already have types
        convert = str
    else:
        convert = _by_values(table.sample(column), bool(_VECTOR_WORDS.intersection(words)), table.delimiter)

    def read(cell: Any) -> object:
        if isinstance(cell, str):
            text = decoded(as_text(cell))
            return convert(text) if text else None
        if cell is None or not (is_list or is_id):
            return cell
        return [_label(one) for one in cell if as_text(one)] if isinstance(cell, list) else _label(cell)

    return read


def _by_values(sample: list[str], is_vector: bool, delimiter: str) -> Callable[[str], object]:
    def mostly(test: Callable[[str], object]) -> bool:
        return sum(bool(test(text)) for text in sample) >= 0.6 * len(sample)

    if is_vector and any(len(_vector(text) or ()) > 1 for text in sample):
        return lambda text: _vector(text) or text
    if not sample or any(re.fullmatch(r"0\d+|\d{16,}", text) for text in sample):
        return str
    if mostly(lambda text: text.lower() in ("true", "false")):
        return lambda text: {"true": True, "false": False}.get(text.lower(), text)
    if mostly(lambda text: read_number(text) is not None):
        marks = Counter(filter(None, map(decimal_mark, sample)))
        # With no proof in the column, a file split by semicolons comes from a decimal-comma locale.
        decimal = marks.most_common(1)[0][0] if marks else "," if delimiter == ";" else "."
        return lambda text: _number(text, decimal)
    if mostly(lambda text: text[0] + text[-1] == "[]"):
        return lambda text: _vector(text) or _labels(text)
    return _labels if any(re.search(r"\S\|\S", text) for text in sample) else str


def _number(text: str, decimal: str) -> object:
    number = read_number(text, decimal)
    return text if number is None else int(number) if number.is_integer() else number


def _label(cell: object) -> str:
    return read_id(cell, "attribute")


def _labels(text: str) -> object:
    """
    >>> _labels("Comedy|Drama"), _labels("20,43"), _labels("['a', 'b']"), _labels("shoes")
    (['Comedy', 'Drama'], ['20', '43'], ['a', 'b'], 'shoes')
    """
    if text[0] + text[-1] == "[]":
        try:
            parts = msgspec.json.decode(text, type=list[str | int | float])
        except msgspec.MsgspecError:
            parts = [part.strip(" '\"") for part in text[1:-1].split(",")]
    elif mark := next((mark for mark in "|;," if mark in text), None):
        parts = list(text.split(mark))
    else:
        return _label(text)
    return [_label(part) for part in parts if as_text(part)] or None


def _vector(text: str) -> list[float] | None:
    try:
        return [float(part) for part in re.split(r"[\s,;|]+", text.strip("[]() "))]
    except ValueError:
        return None
