"""Lets many rankers share the learner's showings, each with its own record of what it scored."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from freshrank.learner.join import Lesson, Showing
from freshrank.learner.metrics import Progress


class Tape(Progress):
    """Progress that also keeps every example, and one ranker's features and logit for each open showing."""

    def __init__(self) -> None:
        super().__init__()
        self._examples = [(np.zeros(0, np.int64), np.zeros(0, bool), np.zeros(0, np.float32))]
        self._own: dict[Showing, tuple[bytes, float]] = {}

    def add(self, users: np.ndarray, labels: np.ndarray, logits: np.ndarray) -> None:
        super().add(users, labels, logits)
        self._examples.append((users, labels, np.nan_to_num(logits).astype(np.float32)))

    def examples(self) -> list[np.ndarray]:
        """The users, labels and logits."""
        return [np.concatenate(column) for column in zip(*self._examples, strict=True)]

    @contextmanager
    def borrow(self, lessons: Sequence[Lesson]) -> Iterator[None]:
        """Within this, the showings hold what this ranker left in them; afterwards, what they held before."""
        shared = {lesson.showing: (lesson.showing.numbers, lesson.showing.logit) for lesson in lessons}
        for showing, held in shared.items():
            showing.numbers, showing.logit = self._own.get(showing, held)
        yield
        for showing, held in shared.items():
            self._own[showing] = showing.numbers, showing.logit
            showing.numbers, showing.logit = held

    def keep_only(self, showings: Sequence[Showing]) -> None:
        self._own = {showing: self._own[showing] for showing in showings if showing in self._own}
