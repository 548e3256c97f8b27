"""What `results.json` holds. A metric is None where the data do not define it."""

from typing import Any

from msgspec import Struct

from freshrank.compare.bootstrap import Difference


class Overlap(Struct):
    age: float  # seconds since the index was built
    overlap: float


class Band(Struct):
    """The examples whose history had from `least` to `most` actions."""

    least: int
    most: int | None
    share: float
    auc: float | None
    against_eta: Difference | None


class ArmResult(Struct):
    name: str
    label: str
    ranker: str
    stale: str | None
    interval: float | None
    auc: float | None
    user_auc: float | None
    log_loss: float | None
    calibration: float | None
    hit_at_3: float | None
    auc_by_seed: list[float | None]
    against_eta: dict[str, Difference | None]  # by metric; empty for ETA itself
    fresh: str  # the same arm with nothing stale
    against_fresh: Difference | None  # in AUC, if that one was run
    latency_ms: float | None
    examples_per_second: float | None
    refreshes: int
    overlap: float | None
    overlap_by_age: list[Overlap]
    by_history: list[Band]


class NotApplicable(Struct):
    name: str
    label: str
    reason: str


class MatcherResult(Struct):
    name: str
    label: str
    recall: float | None
    coverage: float
    samples: int
    against_mind: Difference | None


class Finding(Struct):
    question: str
    answer: str


class Results(Struct, kw_only=True):
    log: str
    simulated: bool
    protocol: str
    events: int
    users: int
    items: int
    span: float
    seeds: list[int]
    examples: int  # that count in the metrics, for one seed
    sampled_share: float  # of the negatives
    long_share: float  # of the examples: their long history exceeds k
    conclusion: list[Finding] = []
    notes: list[str] = []
    arms: list[ArmResult]
    not_applicable: list[NotApplicable]
    matchers: list[MatcherResult]
    settings: dict[str, Any]

    @property
    def title(self) -> str:
        return f"{self.log} (simulated data)" if self.simulated else self.log
