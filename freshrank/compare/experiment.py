"""A whole comparison: choose the arms, run every seed, and say what came of it."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from freshrank.compare.arms import BASELINE, choose_arms, why_not
from freshrank.compare.conclusion import conclude, notes
from freshrank.compare.measurements import Measurements
from freshrank.compare.online import run_online
from freshrank.compare.paper import LENGTHS, run_paper
from freshrank.compare.results import NotApplicable, Results
from freshrank.compare.seeds import Tell, run_jobs
from freshrank.compare.source import Source
from freshrank.compare.summary import Summary
from freshrank.config import Settings
from freshrank.events import FreshrankError

_RUNNERS = {"online": run_online, "eta-paper": run_paper}
_REPORTED = {"batch_size", "learning_rate", "pairwise_weight", "time_mask", "candidates", "join_window"}
# The learner's own ranker is the baseline, its own matcher MIND, and it must not touch real snapshots.
_FIXED = {"ranker": BASELINE, "matcher": "mind", "threads": 1, "snapshots": None, "variants": {}}


class Experiment:
    def __init__(
        self, source: Source, settings: Settings, arms: Sequence[str] = (), protocol: str = "online"
    ) -> None:
        offline = protocol != "online"
        if offline:
            given = settings.model_fields_set
            settings = settings.model_copy(update={k: v for k, v in LENGTHS.items() if k not in given})
            if not source.categories:
                raise FreshrankError(
                    "the protocol draws negatives by category, and the log's items have none"
                )
        self.source, self.settings, self.protocol = source, settings, protocol
        chosen = choose_arms(arms, settings, source.span, offline)
        reasons = {arm: why_not(arm, source, settings, offline) for arm in chosen}
        self.arms = [arm for arm, why in reasons.items() if not why]
        self.not_applicable = [NotApplicable(arm.name, arm.label, why) for arm, why in reasons.items() if why]

    def measure(
        self, seeds: int = 1, processes: int = 1, tell: Tell = lambda share: None
    ) -> list[Measurements]:
        """Seeds count up from the settings' own."""
        with tempfile.TemporaryDirectory(prefix="freshrank-compare-") as scratch:
            jobs = []
            for seed in range(self.settings.seed, self.settings.seed + seeds):
                settings = self.settings.model_copy(update=_FIXED | {"seed": seed})
                folder = Path(scratch, str(seed))
                jobs.append(partial(_RUNNERS[self.protocol], self.source, self.arms, settings, folder))
            return run_jobs(jobs, processes, tell)

    def results(self, runs: Sequence[Measurements]) -> Results:
        source, settings, first = self.source, self.settings, runs[0]
        if any(run.labels.all() or not run.labels.any() for run in runs):
            raise FreshrankError(
                "after the warm-up there must be both engagements and negatives to score: give a longer log"
            )
        summary = Summary(runs, settings)
        results = Results(
            log=source.name,
            simulated=source.simulated,
            protocol=self.protocol,
            events=source.events,
            users=source.users,
            items=source.items,
            span=source.span,
            seeds=[settings.seed + place for place in range(len(runs))],
            examples=len(first.labels),
            sampled_share=float(first.sampled.sum() / (~first.labels).sum()),
            long_share=summary.long_share,
            arms=summary.arms(self.arms),
            not_applicable=self.not_applicable,
            matchers=summary.matchers(),
            settings=settings.shape() | settings.model_dump(include=_REPORTED),
        )
        results.conclusion, results.notes = conclude(results), notes(results)
        return results
