"""A line of the results, and the table that they make."""

from dataclasses import dataclass, field
from statistics import median
from typing import Any

from rich.table import Table
from rich.text import Text


@dataclass
class Line:
    """`ours` and `theirs` are in `unit`. The target is for the ratio, or for `ours` if it stands alone.

    The ratio is how many times as fast we are. With `at_most`, it is how many times as long we take.
    """

    work: str
    ours: float
    unit: str = "ms"
    against: str = ""
    theirs: float | None = None
    ratio: float | None = None
    spread: tuple[float, float] | None = None  # the least and greatest of the paired ratios
    target: float | None = None
    at_most: bool = False
    fault: str = ""  # why it does not hold, whatever its speed
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def holds(self) -> bool | None:
        if self.target is None:
            return None
        value = self.ours if self.ratio is None else self.ratio
        return not self.fault and (value <= self.target if self.at_most else value >= self.target)


def paired(
    work: str,
    against: str,
    ours: list[float],
    theirs: list[float],
    target: float | None = None,
    at_most: bool = False,
) -> Line:
    """From each side's seconds, round by round."""
    ratios = [one / other if at_most else other / one for one, other in zip(ours, theirs, strict=True)]
    times = {"ours": 1000 * median(ours), "theirs": 1000 * median(theirs)}
    spread = min(ratios), max(ratios)
    return Line(
        work, **times, against=against, ratio=median(ratios), spread=spread, target=target, at_most=at_most
    )


def as_rate(line: Line, count: int, unit: str) -> Line:
    """Restates a line whose calls each did `count` things."""
    line.unit, line.ours = unit, 1000 * count / line.ours
    line.theirs = line.theirs and 1000 * count / line.theirs
    return line


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(rows: dict[str, list[Line]], caption: str) -> Table:
    columns = "row", "work", "against", "ours", "theirs", "ratio (spread)", "target", "holds"
    shown = Table(*columns, caption=caption)
    for row, lines in rows.items():
        for line in lines:
            ratio = "" if line.ratio is None else f"{figure(line.ratio)}×"
            spread = f" ({'–'.join(map(figure, line.spread))})" if line.spread else ""
            target = f"{'≤' if line.at_most else '≥'} {line.target or 0:g}{'×' if ratio else ' ' + line.unit}"
            verdict = {None: "", True: "yes", False: "NO"}[line.holds]
            shown.add_row(
                row,
                Text(line.work),
                Text(line.against),
                *(
                    "" if value is None else f"{figure(value)} {line.unit}"
                    for value in (line.ours, line.theirs)
                ),
                ratio + spread,
                target if verdict else "",
                Text(f"{verdict} {line.fault}".strip(), "bold red" if line.holds is False else ""),
            )
        shown.add_section()
    return shown
