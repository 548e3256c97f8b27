"""Numbers in a URL's query."""

from contextlib import suppress
from typing import TypeVar

from starlette.requests import Request

from freshrank.events import Invalid

Number = TypeVar("Number", int, float)
_MOST = 10**12


def number(request: Request, name: str, kind: type[Number], least: int) -> Number | None:
    if (text := request.query_params.get(name)) is None:
        return None
    with suppress(ValueError):
        if least <= (value := kind(text)) <= _MOST:
            return value
    raise Invalid(f"bad {name}", f"expected a {'whole ' * (kind is int)}number from {least} to 10^12")
