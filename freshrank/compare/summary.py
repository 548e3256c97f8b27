"""From the seeds' measurements to each arm's results."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from freshrank.compare.arms import BASELINE, Arm
from freshrank.compare.bootstrap import LOWER_IS_BETTER, Bootstrap, difference, value
from freshrank.compare.measurements import Costs, Measurements
from freshrank.compare.results import ArmResult, Band, MatcherResult, Overlap
from freshrank.config import Settings

_AGE_BINS = 4
_LEAST_IN_BAND = 200


class Summary:
    def __init__(self, runs: Sequence[Measurements], settings: Settings) -> None:
        self._runs = runs
        matched = [np.array(matches.users, np.int64) for run in runs for matches in run.matches.values()]
        self._bootstrap = Bootstrap(np.concatenate([run.users for run in runs] + matched), len(runs))
        # No long history; one that fits in k; and two that must be searched.
        searched = settings.short_history + settings.top_k
        self._edges = [-1, settings.short_history, searched, 8 * searched, np.inf]
        self.long_share = float(np.mean(runs[0].lengths > searched)) * (
            settings.long_history > settings.top_k
        )

    def arms(self, arms: Sequence[Arm]) -> list[ArmResult]:
        by_seed = {
            arm.name: [self._bootstrap.metrics(r.users, r.labels, r.logits[arm.name]) for r in self._runs]
            for arm in arms
        }
        metrics = {
            name: {key: self._bootstrap.over_seeds([seed[key] for seed in seeds]) for key in seeds[0]}
            for name, seeds in by_seed.items()
        }
        bands, results = self._bands(arms), []
        for arm in arms:
            own, costs = metrics[arm.name], [run.costs[arm.name] for run in self._runs]
            compared = [key for key in own if key != "calibration" and arm.name != BASELINE]
            fresh = metrics.get(arm.fresh) if arm.stale else None
            latencies = [latency for one in costs for latency in one.latencies]
            overlaps = [overlap for one in costs for _, overlap in one.overlaps]
            seconds = sum(one.train_seconds for one in costs)
            result = ArmResult(
                arm.name,
                arm.label,
                arm.ranker,
                arm.stale,
                arm.interval or None,
                **{key: value(metric) for key, metric in own.items()},
                auc_by_seed=[value(seed["auc"]) for seed in by_seed[arm.name]],
                against_eta={
                    key: difference(own[key], metrics[BASELINE][key], key in LOWER_IS_BETTER)
                    for key in compared
                },
                fresh=arm.fresh,
                against_fresh=difference(own["auc"], fresh["auc"]) if fresh else None,
                latency_ms=1000 * float(np.median(latencies)) if latencies else None,
                examples_per_second=sum(one.trained for one in costs) / seconds if seconds else None,
                refreshes=costs[0].refreshes,
                overlap=float(np.mean(overlaps)) if overlaps else None,
                overlap_by_age=_by_age(costs, arm.interval),
                by_history=bands[arm.name],
            )
            results.append(result)
        return results

    def matchers(self) -> list[MatcherResult]:
        """The first is the baseline."""
        recalls: list[np.ndarray] = []
        results: list[MatcherResult] = []
        for name, first in self._runs[0].matches.items():
            seeds = [run.matches[name] for run in self._runs]
            if not all(one.hits for one in seeds):
                return []
            by_seed = [
                self._bootstrap.ratio(np.array(one.users), np.array(one.hits), np.ones(len(one.hits)))
                for one in seeds
            ]
            recalls.append(self._bootstrap.over_seeds(by_seed))
            gap = difference(recalls[-1], recalls[0]) if results else None
            coverage = float(np.mean([one.coverage for one in seeds]))
            results.append(
                MatcherResult(name, first.label, value(recalls[-1]), coverage, len(first.hits), gap)
            )
        return results

    def _bands(self, arms: Sequence[Arm]) -> dict[str, list[Band]]:
        bands: dict[str, list[Band]] = {arm.name: [] for arm in arms}
        for low, high in pairwise(self._edges):
            within = [(run.lengths > low) & (run.lengths <= high) for run in self._runs]
            if within[0].sum() < _LEAST_IN_BAND:
                continue
            aucs = {name: self._auc_within(name, within) for name in bands}
            most, share = None if high == np.inf else int(high), float(within[0].mean())
            for name, auc in aucs.items():
                gap = difference(auc, aucs[BASELINE]) if name != BASELINE else None
                bands[name].append(Band(int(low) + 1, most, share, value(auc), gap))
        return bands

    def _auc_within(self, name: str, within: list[np.ndarray]) -> np.ndarray:
        by_seed = [
            self._bootstrap.auc(run.users[kept], run.labels[kept], run.logits[name][kept])
            for run, kept in zip(self._runs, within, strict=True)
        ]
        return self._bootstrap.over_seeds(by_seed)


def _by_age(costs: list[Costs], interval: float) -> list[Overlap]:
    ages, overlaps = np.array([pair for one in costs for pair in one.overlaps]).reshape(-1, 2).T
    bins = np.minimum(ages * _AGE_BINS // (interval or np.inf), _AGE_BINS - 1)
    return [
        Overlap(float(ages[bins == b].mean()), float(overlaps[bins == b].mean())) for b in np.unique(bins)
    ]
