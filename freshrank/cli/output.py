"""What commands print. Results go to standard output, and everything else to standard error."""

import json
import sys
from collections.abc import Mapping, Sequence

import msgspec

from freshrank.serving.answers import Answer, Scored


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


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[plain(shown(value)) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip(), flush=True)


def print_answer(answer: Answer) -> None:
    lines = [(f"{place:>4}", one.item, one.score) for place, one in enumerate(answer.items, 1)]
    print_table([(*line, *_reasons(one, answer)) for line, one in zip(lines, answer.items, strict=True)])
    for place, interest in enumerate(answer.interests or ()):
        source = f" from {', '.join(interest.actions[:5])};" if interest.actions else ""
        print(plain(f"interest {place}:{source} near {', '.join(interest.items)}"), flush=True)


def _reasons(scored: Scored, answer: Answer) -> tuple[str, ...]:
    if not (why := scored.explanation):
        return ()
    details = (answer.catalog or {}).get(scored.item)
    attended = ", ".join(f"{one.action} {one.item} {one.weight:.0%}" for one in why.attended[:3])
    source = why.source if why.interest is None else f"interest {why.interest}"
    return (details and details.title) or "", source, attended and f"after {attended}"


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
