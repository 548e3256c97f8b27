"""A live experiment: the variants train on the control's batches, and each one's clicks are counted."""

import time
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from freshrank.config import CONTROL, Settings
from freshrank.learner.click_rates import ClickRate
from freshrank.learner.guard import Guard
from freshrank.learner.join import Lesson
from freshrank.learner.metrics import Progress
from freshrank.learner.model import Model
from freshrank.learner.rank_training import Batch, train_ranker
from freshrank.learner.sections import BySection
from freshrank.learner.split import variant_prefix
from freshrank.state.ids import stable_id
from freshrank.state.table import Values

# A variant that joins a trained control gets no users until it has learned from this many examples.
_WARM_AFTER = 20_000
_LIVE_SECONDS = 3600  # an event that arrives later than this is from a replay, unless it names its request


class Experiment:
    """`parts` is its state by section, for the learner's snapshots."""

    def __init__(self, settings: Settings, control: Progress) -> None:
        self._settings, self._variants = settings, settings.variants
        self._progress = {CONTROL: control} | {name: Progress() for name in self._variants}
        self._guards = {name: Guard() for name in self._variants}
        self._rates = {name: ClickRate() for name in self._progress}
        self._facts = Values(started=np.zeros(1))
        self._fitness: dict[str, Values] = {}
        self.parts: dict[str, Values] = {"experiment": self._facts, "click_rate": self._rates[CONTROL]}
        for name, variant in self._variants.items():
            prefix = variant_prefix(name, variant)
            self._fitness |= {f"{prefix}progress": self._progress[name], f"{prefix}guard": self._guards[name]}
            self.parts[f"{prefix}click_rate"] = self._rates[name]
        self.parts |= self._fitness

    def start_over(self) -> None:
        """Clicks from before the users were split in this way say nothing of it."""
        self._facts["started"][0] = time.time()
        for rate in self._rates.values():
            rate.clear()

    def go_back(self, arrays: Mapping[str, np.ndarray]) -> None:
        """With a snapshot's weights, a variant is as fit as it was then; if it was not there, it is new."""
        for name in self._variants:
            self._progress[name].load(Progress().dump())
            self._guards[name].load(Guard().dump())
        BySection(arrays).load_into(self._fitness)
        for name in self._variants:
            self._progress[name]["users"][:] = 0  # some may have been deleted since

    def forget(self, user: int) -> None:
        for progress in self._progress.values():
            progress.forget(user)

    def step(self, model: Model, batch: Batch, random: np.random.Generator) -> None:
        """`random` is left as it was, so the control learns just as it would alone."""
        for name, guard in self._guards.items():
            ranker, progress = model.rankers[name], self._progress[name]
            guard.check(
                progress, train_ranker(model, ranker, progress, batch, deepcopy(random), variant=name)
            )

    def count(self, model: Model, lessons: Sequence[Lesson]) -> None:
        if not model.split.is_whole:
            # The control is standing in, and the labels of what it shows may come after the variant is back.
            self._facts["started"][0] = time.time()
            return
        started = float(self._facts["started"][0])
        for showing in (lesson.showing for lesson in lessons if lesson.labelled):
            if showing.arrival >= started and (
                showing.request or showing.arrival - showing.time < _LIVE_SECONDS
            ):
                user = stable_id(showing.user)
                self._rates[model.split.variant_of(user)].add(user, showing.engaged)

    def open_the_fit(self, model: Model) -> None:
        """The control serves the users of a variant that is too new, or whose metrics have collapsed."""
        needed = min(_WARM_AFTER, self._progress[CONTROL].count // 2)
        for name in self._variants:
            model.split.set_open(
                name, self._progress[name].count >= needed and not self._guards[name].collapsed
            )

    def status(self, model: Model, control_auc: float | None) -> dict[str, dict[str, Any]]:
        rest = max(0.0, round(1 - sum(variant.share for variant in self._variants.values()), 9))
        serving = rest > 0 or not model.split.is_whole
        facts = {
            CONTROL: {"ranker": self._settings.ranker, "share": rest, "serving": serving, "auc": control_auc}
        }
        for name, variant in self._variants.items():
            serving, auc = variant.share > 0 and model.split.is_open(name), self._progress[name].recent_auc()
            facts[name] = variant.model_dump() | {"serving": serving, "auc": auc}
        return {name: own | self._rates[name].summary() for name, own in facts.items()}
