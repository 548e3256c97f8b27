"""The report's charts, as SVG. Each brings its own white ground, so it reads on a page of any colour."""

import math
from collections.abc import Sequence
from html import escape
from statistics import median

from freshrank.compare.bootstrap import Difference
from freshrank.compare.intervals import rough_text, unit_of
from freshrank.compare.results import ArmResult, Results
from freshrank.compare.tables import scope

_WIDTH, _ROW = 960, 26
_INK, _FAINT, _GRID, _STRIPE = "#1f2328", "#59636e", "#d8dee4", "#f4f6f8"
_VERDICTS = {"better": "#0969da", "worse": "#c2410c", "tie": "#6e7781"}
_LINES = ("#0969da", "#c2410c", "#1a7f37", "#8250df", "#9a6700", "#bf3989")
_LONGEST_TITLE = 40
_OFF_SCALE = 6  # times the usual reach of an interval


def difference_chart(results: Results) -> str:
    """Each arm's AUC and per-user AUC less fresh ETA's, with intervals."""
    arms, top = results.arms, 96
    bottom = top + _ROW * len(arms)
    name = results.log if len(results.log) <= _LONGEST_TITLE else results.log[:_LONGEST_TITLE] + "…"
    title = f"Each arm against fresh ETA: {name}" + " (simulated data)" * results.simulated
    sampled = "; against sampled negatives" * (results.sampled_share > 0.5)
    parts = [_text(20, 30, title, size=17, bold=True), _text(20, 50, scope(results) + sampled, _FAINT, 12)]
    for row, arm in enumerate(arms):
        y = top + _ROW * row
        if row % 2 == 0:
            parts.append(f'<rect x="12" y="{y}" width="{_WIDTH - 24}" height="{_ROW}" fill="{_STRIPE}"/>')
        parts.append(_text(20, y + 17, arm.label, bold=not row))
    for left, metric, heading in (270, "auc", "AUC"), (615, "user_auc", "Per-user AUC"):
        parts += _panel(arms, metric, heading, left, top)
    key = (
        "Right of zero beats fresh ETA. A 95% interval that crosses zero is a tie. An arrow is off the scale."
    )
    return _svg(title, bottom + 58, [*parts, _text(20, bottom + 44, key, _FAINT, 12)])


def overlap_chart(results: Results) -> str:
    """For each search, from its fresh arm along its stalest. Empty if no arm has a stale index."""
    lines: dict[str, list[tuple[float, float]]] = {}
    fresh = {arm.name: [(0.0, arm.overlap)] for arm in results.arms if not arm.stale and arm.overlap}
    for arm in sorted(results.arms, key=lambda arm: arm.interval or 0):
        if arm.stale == "index" and arm.overlap_by_age:
            lines[arm.fresh] = fresh.get(arm.fresh, []) + [(p.age, p.overlap) for p in arm.overlap_by_age]
    if not lines:
        return ""
    oldest = max(1, *(age for points in lines.values() for age, _ in points))
    left, right, top, bottom = 64, _WIDTH - 140, 52, 272
    title = "Share of the exact top k that a search finds, by the age of its index"
    parts = [_text(20, 30, title + " (simulated data)" * results.simulated, size=17, bold=True)]
    for step in range(5):
        y = bottom - (bottom - top) * step / 4
        parts += [_line(left, y, right, y, _GRID), _text(left - 12, y + 4, f"{step / 4:.0%}", anchor="end")]
    unit = unit_of(oldest / 2)[1]
    for age in _ticks(0, oldest / unit):
        x = left + (right - left) * age * unit / oldest
        parts.append(_text(x, bottom + 20, rough_text(age * unit) if age else "fresh", anchor="middle"))
    for place, (name, points) in enumerate(lines.items()):
        colour = _LINES[place % len(_LINES)]
        spots = [(left + (right - left) * a / oldest, bottom - (bottom - top) * o) for a, o in points]
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in spots)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [_dot(x, y, colour) for x, y in spots]
        y = top + 22 * place
        parts += [_dot(right + 24, y, colour), _text(right + 36, y + 4, name, colour, bold=True)]
    return _svg(title, bottom + 36, parts)


def _panel(arms: Sequence[ArmResult], metric: str, heading: str, left: int, top: int) -> list[str]:
    gaps: list[Difference | None] = [arm.against_eta.get(metric) for arm in arms]
    low, high = _scale([gap for gap in gaps if gap])
    right, bottom = left + 205, top + _ROW * len(arms)

    def x(number: float) -> float:
        return left + (right - left) * (min(max(number, low), high) - low) / (high - low)

    parts = [_text((left + right) / 2, top - 12, heading, anchor="middle", bold=True)]
    for tick in _ticks(low, high):
        parts.append(_line(x(tick), top, x(tick), bottom + 4, _GRID if tick else _INK))
        parts.append(_text(x(tick), bottom + 18, f"{tick:+g}" if tick else "0", _FAINT, 11, "middle"))
    if (own := getattr(arms[0], metric)) is not None:
        parts += [_dot(x(0), top + _ROW / 2, _INK), _text(right + 14, top + 17, f"{own:.4f}", bold=True)]
    for row, gap in enumerate(gaps):
        if gap:
            y, colour, clear = top + _ROW * (row + 0.5), _VERDICTS[gap.verdict], gap.verdict != "tie"
            words = f"{gap.value:+.4f} {gap.verdict}".replace("-", "−")
            parts.append(_line(x(gap.low), y, x(gap.high), y, colour, 2))
            beyond = (gap.value > high) - (gap.value < low)
            parts.append(_arrow(x(gap.value), y, beyond, colour) if beyond else _dot(x(gap.value), y, colour))
            parts.append(_text(right + 14, y + 4, words, colour, 12, bold=clear))
    return parts


def _scale(gaps: list[Difference]) -> tuple[float, float]:
    """The ends of an axis. A difference that would flatten all the others is left off it."""
    reaches = [max(-gap.low, gap.high) for gap in gaps]
    most = _OFF_SCALE * median([reach for reach in reaches if reach] or [0])
    ends = [end for gap in gaps if abs(gap.value) <= most for end in (gap.low, gap.high, gap.value)]
    return 1.1 * min([-1e-4, *ends]), 1.1 * max([1e-4, *ends])


def _ticks(low: float, high: float) -> list[float]:
    """
    >>> _ticks(-0.023, 0.004)
    [-0.02, -0.01, 0.0]
    """
    power = 10 ** math.floor(math.log10((high - low) / 4))
    step = next(power * times for times in (1, 2, 5, 10) if (high - low) / (power * times) <= 4)
    return [round(n * step, 10) for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _svg(title: str, height: float, parts: list[str]) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}" '
        f'height="{height}" role="img" font-family="system-ui, Helvetica, Arial, sans-serif">\n'
        f"<title>{escape(title)}</title>\n"
        f'<rect x="0.5" y="0.5" width="{_WIDTH - 1}" height="{height - 1}" rx="8" fill="#fff" '
        f'stroke="{_GRID}"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )


def _text(
    x: float, y: float, text: str, fill: str = _INK, size: int = 13, anchor: str = "start", bold: bool = False
) -> str:
    style = f'fill="{fill}" font-size="{size}" text-anchor="{anchor}"' + ' font-weight="600"' * bold
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(text)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{colour}" stroke-width="{width}"/>'


def _arrow(x: float, y: float, direction: int, colour: str) -> str:
    return f'<path d="M{x + 6 * direction:.1f} {y:.1f}l{-12 * direction} -6v12z" fill="{colour}"/>'


def _dot(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4" fill="{colour}"/>'
