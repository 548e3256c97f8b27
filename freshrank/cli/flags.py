"""Lets commands share a group of flags, which each command receives as one value."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, get_type_hints

import typer

Command = Callable[..., Any]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def expand(command: Command, kind: type, flags: Sequence[inspect.Parameter], build: Command) -> Command:
    """Replaces the command's parameter of type `kind` with `flags`, from whose values `build` makes it.

    A parameter of the command's own wins over a flag of the same name.
    """
    hints = get_type_hints(command, include_extras=True)
    flags = [flag for flag in flags if flag.name not in hints]
    target = next(name for name, hint in hints.items() if hint is kind)
    own = [
        parameter.replace(annotation=hints.get(name, parameter.annotation))
        for name, parameter in inspect.signature(command).parameters.items()
        if name != target
    ]

    @functools.wraps(command)
    def wrapper(**values: Any) -> Any:
        built = build(**{flag.name: values.pop(flag.name) for flag in flags})
        return command(**values, **{target: built})

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *flags)]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
