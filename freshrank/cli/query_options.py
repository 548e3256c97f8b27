"""The fields of a query as flags."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, NewType

import msgspec
import typer

from freshrank.cli.flags import Command, expand
from freshrank.events import FreshrankError, Scalar

Fields = NewType("Fields", dict[str, Any])


def _repeatable(flag: str, metavar: str, text: str) -> Any:
    return Annotated[list[str] | None, typer.Option(flag, metavar=metavar, help=f"{text}; repeatable.")]


def _number(flag: str, text: str) -> Any:
    return Annotated[int | None, typer.Option(flag, metavar="N", help=text)]


_OPTIONS: dict[str, Any] = {
    "offset": _number("--offset", "Skip this many items. To page, give it for each page, from 0."),
    "exclude_seen": Annotated[
        bool, typer.Option("--exclude-seen/--include-seen", help="Leave out the items in the user's history.")
    ],
    "exclude": _repeatable("--exclude", "ITEM", "Leave out this item"),
    "categories": _repeatable("--category", "NAME", "Keep to items in this category"),
    "exclude_categories": _repeatable("--exclude-category", "NAME", "Leave out items in this category"),
    "max_per_category": _number("--max-per-category", "Most items from any one category."),
    "recent": _repeatable("--recent", "ITEM", "An item just engaged with, oldest first"),
    "time": Annotated[str | None, typer.Option("--time", metavar="TIME", help="Answer as of this time.")],
    "context": _repeatable("--context", "NAME=VALUE", "The request's context"),
    "explain": Annotated[bool, typer.Option("--explain", help="Say how each item was found.")],
}
_DEFAULTS = {"exclude_seen": True, "explain": False}


def with_fields(names: tuple[str, ...]) -> Callable[[Command], Command]:
    """Replaces a command's parameter of type `Fields` with the flags of those `names` that have one here."""
    flags = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=_DEFAULTS.get(name), annotation=option
        )
        for name, option in _OPTIONS.items()
        if name in names
    ]
    return lambda command: expand(command, Fields, flags, _fields)


def _fields(context: list[str] | None, **others: Any) -> dict[str, Any]:
    values = {}
    for pair in context or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise FreshrankError(f"--context {pair}: expected NAME=VALUE, such as --context surface=home")
        values[name] = _typed(value)
    return others | {"context": values}


def _typed(text: str) -> Scalar:
    """A number or a boolean is one here, as it is in a log's column or a JSON body."""
    try:
        return msgspec.json.decode(text, type=Scalar)
    except (msgspec.DecodeError, UnicodeError):
        return text
