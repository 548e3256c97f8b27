"""The search's recall against its time, as SVG."""

from math import ceil, floor, log10
from typing import NamedTuple

_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 600, 56, 290
_INK, _GRID, _LINE, _MARK = "#1f2328", "#d8dee4", "#0969da", "#c2410c"


class Point(NamedTuple):
    fetch: int
    ms: float
    recall: float
    default: bool


def curve(title: str, points: list[Point], exact_ms: float) -> str:
    times = [log10(ms) for ms in (exact_ms, *(point.ms for point in points))]
    first, last = min(times) - 0.1, max(times) + 0.1
    lowest = min(9, floor(10 * min(point.recall for point in points)))  # in tenths

    def x(ms: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (log10(ms) - first) / (last - first), 1)

    def y(recall: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (10 * recall - lowest) / (10 - lowest), 1)

    parts = [
        _text(320, 22, title),
        _text(330, 328, "ms a query; labels give the rows fetched for each interest"),
    ]
    for share in (tenth / 10 for tenth in range(lowest, 11)):
        parts.append(f'<path d="M{_LEFT} {y(share)}H{_RIGHT}" stroke="{_GRID}"/>')
        parts.append(_text(_LEFT - 24, y(share) + 4, f"{share:.0%}"))
    ticks = (step * 10.0**power for power in range(floor(first), ceil(last)) for step in (1, 2, 5))
    for ms in (ms for ms in ticks if first <= log10(ms) <= last):
        parts.append(f'<path d="M{x(ms)} {_TOP}V{_BOTTOM}" stroke="{_GRID}"/>')
        parts.append(_text(x(ms), _BOTTOM + 16, f"{ms:g}"))
    path = " ".join(f"{x(point.ms)},{y(point.recall)}" for point in sorted(points))
    parts.append(f'<polyline points="{path}" fill="none" stroke="{_LINE}" stroke-width="2"/>')
    dots = [(p.ms, p.recall, f"{p.fetch:,}" + ", the default" * p.default, p.default) for p in points]
    for ms, recall, label, marked in [*dots, (exact_ms, 1, "IndexFlatIP", True)]:
        colour = _MARK if marked else _LINE
        parts.append(f'<circle cx="{x(ms)}" cy="{y(recall)}" r="4" fill="{colour}"/>')
        parts.append(_text(x(ms), y(recall) + (18 if marked else -9), label, colour))
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 340" width="640" font-family="sans-serif" '
        f'font-size="12" text-anchor="middle" role="img"><title>{title}</title>\n'
        '<rect width="640" height="340" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )


def _text(x: float, y: float, text: str, colour: str = _INK) -> str:
    return f'<text x="{x}" y="{y}" fill="{colour}">{text}</text>'
