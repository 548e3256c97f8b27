"""The tables, as text that the terminal, Markdown and the report each lay out in their own way."""

import re
from typing import NamedTuple

from freshrank.compare.bootstrap import Difference
from freshrank.compare.intervals import rough_text
from freshrank.compare.results import Band, Results
from freshrank.learner.metrics import RECALL_AT


class Cell(NamedTuple):
    text: str
    verdict: str = ""  # of this number against the baseline's


class Table(NamedTuple):
    """A short row's last cell spans the remaining columns."""

    header: list[str]
    rows: list[list[Cell]]


def scope(results: Results) -> str:
    seeds = len(results.seeds)
    return (
        f"{results.events:,} events by {results.users:,} users on {results.items:,} items over about "
        f"{rough_text(results.span)}; {results.examples:,} examples scored; {seeds} seed{'s' * (seeds > 1)}"
        + ("" if results.protocol == "online" else f"; protocol {results.protocol}")
    )


def main_table(results: Results) -> Table:
    header = ["Arm", "AUC", "Against ETA [95%]", "Per-user AUC", "Log loss", "Calibration", "HIT@3"]
    rows = [
        [
            Cell(arm.name),
            _number(arm.auc, ".4f"),
            _gap(arm.against_eta["auc"]) if arm.against_eta else Cell("baseline"),
            _number(arm.user_auc, ".4f", arm.against_eta.get("user_auc")),
            _number(arm.log_loss, ".4f", arm.against_eta.get("log_loss")),
            _number(arm.calibration, ".3f"),
            _number(arm.hit_at_3, ".3f", arm.against_eta.get("hit_at_3")),
            _number(arm.overlap, ".0%"),
            _number(arm.latency_ms, ".2f"),
            _number(arm.examples_per_second, ",.0f"),
        ]
        for arm in results.arms
    ]
    rows += [[Cell(arm.name), Cell(f"not applicable: {arm.reason}")] for arm in results.not_applicable]
    return Table([*header, "Top-k overlap", "Rank ms", "Trained /s"], rows)


def history_table(results: Results) -> Table:
    """ETA's AUC in each band, and the other arms' differences from it."""
    eta, *others = results.arms
    rows = [[Cell(f"{eta.name} (AUC)"), *(_number(band.auc, ".4f") for band in eta.by_history)]]
    for arm in others:
        gaps = [band.against_eta for band in arm.by_history]
        rows.append([Cell(arm.name), *(_number(gap.value if gap else None, "+.4f", gap) for gap in gaps)])
    return Table(["Arm", *map(_band_name, eta.by_history)], rows)


def matcher_table(results: Results) -> Table:
    rows = [
        [
            Cell(matcher.name),
            _number(matcher.recall, ".4f"),
            _gap(matcher.against_mind) if place else Cell("baseline"),
            _number(matcher.coverage, ".1%"),
        ]
        for place, matcher in enumerate(results.matchers)
    ]
    return Table(["Matcher", f"Recall@{RECALL_AT}", "Against MIND [95%]", "Coverage"], rows)


def markdown(results: Results) -> str:
    header, rows = main_table(results)
    lines = [header, ["---", *["---:"] * (len(header) - 1)]]
    for row in rows:
        texts = [f"`{row[0].text}`", *(cell.text for cell in row[1:])]
        # Markdown cannot span columns, so a reason goes in the widest.
        lines.append(texts if len(row) > 2 else [texts[0], "", texts[1], *[""] * (len(header) - 3)])
    title = re.sub(r"[\\`*_\[\]<>&|#!]", r"\\\g<0>", " ".join(results.title.split()))
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"{title}: {scope(results)}.\n\n{table}\n\n{' '.join(results.notes)}\n"


def _number(number: float | None, form: str, gap: Difference | None = None) -> Cell:
    return Cell("-" if number is None else format(number, form), gap.verdict if gap else "")


def _gap(gap: Difference | None) -> Cell:
    if gap is None:
        return Cell("-")
    return Cell(f"{gap.verdict} {gap.value:+.4f} [{gap.low:+.4f}, {gap.high:+.4f}]", gap.verdict)


def _band_name(band: Band) -> str:
    actions = f"{band.least}+" if band.most is None else f"{band.least}–{band.most}"
    return f"{actions} actions ({band.share:.0%})"
