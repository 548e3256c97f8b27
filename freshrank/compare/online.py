"""One seed's pass over a log, through the product's learner. Each batch is made once, for all arms."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import torch

from freshrank.compare.arms import Arm
from freshrank.compare.contenders import contender
from freshrank.compare.intervals import fitted_intervals
from freshrank.compare.matchers import Matchers
from freshrank.compare.measurements import Costs, Measurements
from freshrank.compare.probes import PROBED_BATCHES, Probes
from freshrank.compare.source import Source
from freshrank.compare.tape import Tape
from freshrank.config import Settings
from freshrank.events import Item
from freshrank.learner.counting import Taught
from freshrank.learner.encoding import Encoded
from freshrank.learner.intake import Arrival
from freshrank.learner.join import Lesson
from freshrank.learner.learner import Learner
from freshrank.learner.match_training import RecentItems
from freshrank.learner.metrics import Progress
from freshrank.learner.model import Model
from freshrank.learner.rank_training import Batch, record_scores
from freshrank.learner.trainer import Trainer
from freshrank.models.inputs import Candidates, Requests

WARM_UP = 0.2  # of the events: they are trained on but not counted, since no arm knows anything yet
_TIDY_EVERY = 256  # batches


class ArmsTrainer(Trainer):
    def __init__(
        self, model: Model, progress: Progress, recent: RecentItems, arms: Sequence[Arm], source: Source
    ) -> None:
        super().__init__(model, progress, recent)
        self.contenders = [contender(arm, model) for arm in arms]
        self._matchers = Matchers(model, fitted_intervals(source.span)[0])
        self._probes, self._facts = Probes(model, self.contenders), Tape()
        self.tapes = [self._facts, *(one.tape for one in self.contenders)]
        self._probe_every = max(1, source.events // model.settings.batch_size // PROBED_BATCHES)
        self._steps, self._counting = 0, False

    def start_counting(self) -> None:
        if not self._counting:
            self._counting = True
            for one in self.contenders:
                one.costs = Costs()  # the first steps also compiled kernels

    def measurements(self) -> Measurements:
        users, labels, facts = self._facts.examples()
        counted = facts >= 0
        lengths, sampled = np.divmod(facts[counted].astype(int), 2)
        logits = {one.arm.name: one.tape.examples()[2][counted] for one in self.contenders}
        costs = {one.arm.name: one.costs for one in self.contenders}
        return Measurements(
            users[counted], labels[counted], lengths, sampled > 0, logits, costs, self._matchers.matches
        )

    @property
    def _probing(self) -> bool:
        return self._counting and self._steps % self._probe_every == 0

    def _learn_matching(
        self,
        encoded: Encoded,
        slate: Candidates,
        taught: Taught,
        lessons: Sequence[Lesson],
        columns: np.ndarray,
        random: np.random.Generator,
    ) -> bool:
        if self._probing:
            self._matchers.measure(encoded, taught, lessons)
        return super()._learn_matching(encoded, slate, taught, lessons, columns, random)

    def _train_mind(
        self, requests: Requests, targets: np.ndarray, weights: np.ndarray, random: np.random.Generator
    ) -> tuple[torch.Tensor, torch.Tensor]:
        self._matchers.train(self._recent, requests, targets, weights, random)
        return super()._train_mind(requests, targets, weights, random)

    def _learn_ranking(self, batch: Batch, random: np.random.Generator) -> bool:
        if self._probing:
            self._probes.measure(batch)
        self._note_facts(batch)
        for one in self.contenders:
            one.step(batch, random)
        # The median, so that one stray time cannot put off every later refresh.
        now = float(np.median([query.time for query in batch.queries]))
        for one in self.contenders:
            one.follow(batch, now)
        self._matchers.follow(batch.taught.rows, now)
        self._steps += 1
        return True

    def _note_facts(self, batch: Batch) -> None:
        """Recorded as if they were scores, an example's facts land in the same place as its logits.

        They are twice its history's length, plus 1 for a sampled negative; or −1 during the warm-up.
        """
        facts = 2.0 * batch.encoded.requests.lengths[:, None] + (0, 1)
        with self._facts.borrow(batch.lessons):
            record_scores(self._facts, batch, facts if self._counting else np.full_like(facts, -1))


def run_online(
    source: Source, arms: Sequence[Arm], settings: Settings, folder: Path, tell: Callable[[float], None]
) -> Measurements:
    """Records are batched as an engine batches them. `tell` gets the share that is done."""
    with closing(Learner(folder, settings, partial(ArmsTrainer, arms=arms, source=source))) as learner:
        trainer, batches = cast(ArmsTrainer, learner.trainer), 0
        waiting: list[Arrival] = []
        for part in source.parts():
            learner.put_items([record for record in part if isinstance(record, Item)])
            waiting += [(record, source.arrival) for record in part if not isinstance(record, Item)]
            while len(waiting) >= (size := learner.batch_size):
                if learner.totals.events >= WARM_UP * source.events:
                    trainer.start_counting()
                learner.learn(waiting[:size])
                del waiting[:size]
                tell(learner.totals.events / source.events)
                if (batches := batches + 1) % _TIDY_EVERY == 0:
                    _tidy(learner, trainer)
        if waiting:
            learner.learn(waiting)
        return trainer.measurements()


def _tidy(learner: Learner, trainer: ArmsTrainer) -> None:
    """Drop what would otherwise grow with the log."""
    showings = learner.showings()
    for tape in trainer.tapes:
        tape.keep_only(showings)
