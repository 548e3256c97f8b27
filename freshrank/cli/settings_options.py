"""Every setting as a flag."""

import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer
from pydantic.fields import FieldInfo
from rich.markup import escape

from freshrank.cli.flags import Command, expand
from freshrank.config import Settings, load_settings
from freshrank.events import FreshrankError

_ELSEWHERE = "also FRESHRANK_NAME, or name in freshrank.toml"
_COLLECTIONS = (frozenset, set, list, tuple)
_METAVARS = {int: "N", float: "X", Path: "PATH", dict: "JSON"} | dict.fromkeys(_COLLECTIONS, "A,B")


def with_settings(*main: str, hide_rest: bool = False) -> Callable[[Command], Command]:
    """Replaces a command's parameter of type `Settings` with a flag for each setting.

    The `main` settings are listed among the command's own options, and the rest in panels or not at all.
    A flag that is not given stays unset, and so yields to the environment, the file and a stored model.
    """
    fields = Settings.model_fields
    flags = [_flag(name, fields[name], None, False) for name in main]
    for name, field in fields.items():
        if name not in main:
            panel = (
                "Model shape (fixed at first use)" if field.json_schema_extra else f"Settings ({_ELSEWHERE})"
            )
            flags.append(_flag(name, field, panel, hide_rest))
    return lambda command: expand(command, Settings, flags, _settings)


def _flag(name: str, field: FieldInfo, panel: str | None, hidden: bool) -> inspect.Parameter:
    word, kind = name.replace("_", "-"), _kind(field)
    default = "" if field.default is None else f" [default: {_as_text(field.default)}]"
    option = typer.Option(
        f"--{word}/--no-{word}" if kind is bool else f"--{word}",
        help=escape(f"{field.description}.{default}"),
        metavar=None if kind is bool else _METAVARS.get(kind, "TEXT"),
        rich_help_panel=panel,
        hidden=hidden,
        show_default=False,
    )
    # Values stay text, so that pydantic alone judges them, whatever their source.
    annotation = Annotated[bool | None, option] if kind is bool else Annotated[str | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _kind(field: FieldInfo) -> Any:
    """The type without its parameters or its `| None`."""
    arguments = get_args(field.annotation)
    kind = arguments[0] if type(None) in arguments else field.annotation
    return get_origin(kind) or kind


def _as_text(value: object) -> str:
    if isinstance(value, _COLLECTIONS):
        return ",".join(sorted(map(str, value)))
    return json.dumps(value) if isinstance(value, dict) else str(value).removesuffix(".0")


def _settings(**flags: str | bool | None) -> Settings:
    return load_settings(**{name: _value(name, text) for name, text in flags.items() if text is not None})


def _value(name: str, text: Any) -> Any:
    kind = _kind(Settings.model_fields[name])
    if kind in _COLLECTIONS and not text.startswith("["):
        return [part.strip() for part in text.split(",")]
    try:
        return json.loads(text) if kind in (dict, *_COLLECTIONS) else text
    except ValueError as error:
        raise FreshrankError(f"--{name.replace('_', '-')} takes JSON: {error}") from None
