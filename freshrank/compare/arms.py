"""What is compared: each arm is a ranker, and at most one part of it that is refreshed only at intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from freshrank.compare.intervals import fitted_intervals, interval_text, parse_interval
from freshrank.compare.source import Source
from freshrank.config import Settings
from freshrank.events import FreshrankError
from freshrank.models.recipes import RANKERS

Stale = Literal["index", "weights", "history"]
BASELINE, NO_LONG_HISTORY = "eta", "eta-short"
# An arm that can differ from ETA on a smaller share of the log than this would measure only noise.
LEAST_SHARE = 0.1
# The arms whose index can be stale, and the ranker that each then runs.
_INDEXED = {"eta": "eta-stale", "eta-stale": "eta-stale", "sim-hard": "sim-hard", "sim-soft": "sim-soft"}
_STALE_ETA: dict[str, Stale] = {"batch": "weights", "lag": "history"}
_OTHER_SEARCHES = {"eta-stale", "eta-dot", "sim-hard", "sim-soft", "full-attention"}
_PAPER_ARMS = "avg-pool din din-long sim-hard sim-soft ubr eta-dot full-attention"
_LABELS = {
    "eta": "ETA",
    "eta-dot": "ETA by inner product",
    "eta-short": "No long history",
    "full-attention": "Full attention",
    "sim-hard": "Hard SIM",
    "sim-soft": "Soft SIM",
}


@dataclass(frozen=True)
class Arm:
    name: str
    ranker: str
    stale: Stale | None = None
    interval: float = 0.0

    @property
    def fresh(self) -> str:
        """The name of the same arm with nothing stale."""
        return BASELINE if self.ranker == "eta-stale" else self.ranker

    @property
    def label(self) -> str:
        if self.stale:
            return f"{_LABELS[self.fresh]}, {self.stale} updated every {interval_text(self.interval)}"
        label = _LABELS.get(self.ranker, self.ranker)
        return f"{label}, always fresh" if self.ranker in _INDEXED else label


def choose_arms(wanted: Sequence[str], settings: Settings, span: float, offline: bool = False) -> list[Arm]:
    """The baseline first, then each arm once. An `offline` protocol has no time for anything to go stale."""
    usual, rare = map(interval_text, fitted_intervals(span))
    sims = [f"{sim}{when}" for sim in ("sim-hard", "sim-soft") for when in ("", f"@{usual}", f"@{rare}")]
    default = ["eta-stale", *sims, "full-attention", NO_LONG_HISTORY, settings.ranker, *_STALE_ETA]
    if offline:
        default = [*_PAPER_ARMS.split(), NO_LONG_HISTORY, settings.ranker]
    groups = {"default": default, "all": default + [name for name in RANKERS if name != "eta-stale"]}
    names = [BASELINE, *(name for word in wanted or ["default"] for name in groups.get(word, [word]))]
    arms = list(dict.fromkeys(_parse(name, usual) for name in names))
    if offline and (stale := [arm.name for arm in arms if arm.stale]):
        raise FreshrankError(f"an offline protocol has no intervals: leave out {', '.join(stale)}")
    return arms


def why_not(arm: Arm, source: Source, settings: Settings, offline: bool = False) -> str | None:
    """Why the arm cannot differ from fresh ETA on this log, if it cannot."""
    short, k, cases = settings.short_history, settings.top_k, "users" if offline else "all actions"
    if arm.ranker == "sim-hard" and source.categories < 2:
        return "the log's items have " + ("one category" if source.categories else "no categories")
    if arm.ranker in _OTHER_SEARCHES:
        share = source.share_longer_than(short + k, offline) * (settings.long_history > k)
        if share < LEAST_SHARE:
            return f"only {share:.1%} of {cases} have a long history that exceeds k = {k}"
    if arm.ranker == NO_LONG_HISTORY:
        share = source.share_longer_than(short, offline) * (settings.long_history > 0)
        if share < LEAST_SHARE:
            return f"only {share:.1%} of {cases} have any long history"
    if arm.stale and not source.span:
        return "the log's events share one time"
    return None


def _parse(name: str, usual: str) -> Arm:
    kind, at, when = name.partition("@")
    if kind not in RANKERS and kind not in _STALE_ETA:
        choices = ", ".join(["default", "all", *_STALE_ETA, *RANKERS])
        raise FreshrankError(f"unknown arm {name}; choose from {choices}")
    if not at and kind != "eta-stale" and kind not in _STALE_ETA:
        return Arm(kind, kind)
    interval = parse_interval(when if at else usual)
    when = interval_text(interval)
    if kind in _STALE_ETA:
        return Arm(f"{kind}@{when}", BASELINE, _STALE_ETA[kind], interval)
    if kind not in _INDEXED:
        raise FreshrankError(f"{kind} takes no interval; these do: {', '.join([*_INDEXED, *_STALE_ETA])}")
    return Arm(f"{_INDEXED[kind]}@{when}", _INDEXED[kind], "index", interval)
