"""What one seed measured, before any statistics."""

from dataclasses import dataclass, field

import numpy as np


@dataclass
class Costs:
    """CPU time, and what sampled requests showed."""

    trained: int = 0
    train_seconds: float = 0.0
    refreshes: int = 0
    latencies: list[float] = field(default_factory=list)
    overlaps: list[tuple[float, float]] = field(default_factory=list)  # the index's age, and the overlap


@dataclass
class Matches:
    """A matcher's answers to sampled engagements."""

    label: str
    users: list[int] = field(default_factory=list)
    hits: list[bool] = field(default_factory=list)
    found: set[int] = field(default_factory=set)  # item rows
    coverage: float = 0.0


@dataclass
class Measurements:
    """Arrays are [examples], in the order of scoring. All arms share all but the logits."""

    users: np.ndarray
    labels: np.ndarray
    lengths: np.ndarray  # of the history that the example followed
    sampled: np.ndarray  # a negative that stands in for one that the log lacks
    logits: dict[str, np.ndarray]
    costs: dict[str, Costs]
    matches: dict[str, Matches] = field(default_factory=dict)
