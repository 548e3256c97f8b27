"""What commands print. Results go to standard output, and everything else to standard error."""

import json
import sys
from collections.abc import Mapping

import msgspec

from freshrank.serving.answers import Answer


def plain(text: object) -> str:
    r"""One line that a terminal will show rather than obey.

    >>> print(plain("café\x1b[2J\n"))
    café\x1b[2J\n
    """
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def note(text: object) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(msgspec.to_builtins(value)), flush=True)


def print_facts(facts: Mapping[str, object]) -> None:
    width = max(map(len, facts)) + 2
    for label, value in facts.items():
        print(plain(f"{label:<{width}}{shown(value)}"), flush=True)


def print_answer(answer: Answer) -> None:
    names = [plain(scored.item) for scored in answer.items]
    width = max(map(len, names), default=0)
    for place, (name, scored) in enumerate(zip(names, answer.items, strict=True), 1):
        print(f"{place:>4}  {name:<{width}}  {scored.score:.4f}", flush=True)


def shown(value: object) -> str:
    """
    >>> shown({"click": 1200, "auc": 0.71234}), shown({}), shown(None)
    ('click 1,200, auc 0.7123', 'none', '-')
    """
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {shown(inner)}" for name, inner in value.items()) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4f}"
    return "-" if value is None else str(value)
