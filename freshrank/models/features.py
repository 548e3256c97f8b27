"""The one function that makes features, for training and for serving."""

from typing import NamedTuple

import numpy as np
from numba import njit

from freshrank.models import numbers, tally
from freshrank.models.numbers import CANDIDATE_NUMBERS, REQUEST_NUMBERS
from freshrank.models.tally import Counts, Scratch
from freshrank.state.vocabulary import find_rows

UNIFORM_SHARE = 0.15


class Wanted(NamedTuple):
    """The candidates to describe. They come in this order: given, best, drawn."""

    given: np.ndarray  # [requests, given] item rows
    best: int  # how many more to take by their prior…
    allowed: np.ndarray  # [items] …from among these…
    sources: np.ndarray  # [3] …counting co-visitation, trending and repeats as 1 or 0
    draws: (
        np.ndarray
    )  # [requests, drawn] sorted numbers in [0, 1), each drawing one by its prior; −1 for none
    thorough: bool  # whether to make the numbers past QUICK_NUMBERS too


@njit(cache=True, nogil=True, fastmath=True)
def describe(
    counts: Counts,
    scratch: Scratch,
    catalog_size: int,
    history: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    triggers: np.ndarray,
    cohorts: np.ndarray,
    wanted: Wanted,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Candidates' rows, log priors and numbers, and the requests' numbers. Unfilled places have row 0.

    The prior is a distribution over the catalog, made from counts alone.
    """
    lengths, all_items, all_engaged, all_ages, same_context = history
    given = wanted.given.shape[1]
    shape = len(lengths), given + wanted.best + wanted.draws.shape[1]
    rows, log_priors = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    of_candidates = np.zeros((*shape, CANDIDATE_NUMBERS), np.float32)
    of_requests = np.zeros((len(lengths), REQUEST_NUMBERS), np.float32)
    for r, length in enumerate(lengths):
        items, engaged, ages = all_items[r, :length], all_engaged[r, :length], all_ages[r, :length]
        surprise = tally.surprises(counts, items[: tally.OWN_DEPTH], engaged)
        used = tally.fill(counts, scratch, items, engaged, ages, surprise, triggers[r], cohorts[r])
        numbers.of_request(counts, scratch, items, engaged, ages, same_context[r], surprise, of_requests[r])

        priors = priors_of(scratch.tally, used, counts.repeat_share, np.ones(3, np.float32))
        total = priors.sum()
        uniform = UNIFORM_SHARE if total > 0 else 1.0
        priors *= np.float32((1 - uniform) / max(total, 1e-30))
        rows[r, :given] = wanted.given[r]
        filled = given
        if wanted.best:
            filled += _take_best(counts, scratch, used, wanted, r, rows[r, given : given + wanted.best])
        if wanted.draws.shape[1] and wanted.draws[r, 0] >= 0:
            _draw(
                scratch.rows, priors, uniform, catalog_size, wanted.draws[r], rows[r, given + wanted.best :]
            )
            filled = shape[1]
        for c in range(filled):
            log_priors[r, c] = np.log(priors[scratch.lines[rows[r, c]]] + uniform / max(1, catalog_size - 1))

        numbers.add_tastes(counts, scratch.tastes, items, engaged, surprise, of_requests[r, 3])
        numbers.of_candidates(
            counts, scratch, rows[r, :filled], log_priors[r], items, ages, of_requests[r], of_candidates[r]
        )
        if wanted.thorough:
            as_triggers = find_rows(counts.trigger_slots, counts.trigger_ids, counts.ids[rows[r, :filled]])
            numbers.of_neighbours(counts, scratch, as_triggers, of_candidates[r])
        numbers.clear_tastes(counts, scratch.tastes, items)
        tally.clear(scratch, used)
    return rows, log_priors, of_candidates, of_requests


@njit(cache=True, nogil=True, fastmath=True)
def priors_of(lines: np.ndarray, used: int, repeat_share: float, sources: np.ndarray) -> np.ndarray:
    """Each line's weight. Items in the history count as much as users do come back to items."""
    habits = 1e-9
    for line in range(used):
        habits += lines[line, tally.OWN_HABIT]
    again, habit = min(1.0, 0.01 + 3 * repeat_share), sources[2] * repeat_share / (habits + 3)
    priors = np.empty(used, np.float32)
    for line in range(used):
        t = lines[line]
        follows = 0.25 * (t[tally.BY_LATELY] + t[tally.BY_ANY] + t[tally.BY_LONG]) + 0.1 * t[tally.BY_ENGAGED]
        trends = 0.12 * t[tally.TREND] + 0.04 * (t[tally.COHORT_LATELY] + t[tally.COHORT_ANY])
        prior = sources[0] * (follows + 0.1 * t[tally.BY_NEXT]) + sources[1] * trends
        priors[line] = prior * (again if t[tally.OWN_PLACE] else 1.0) + habit * t[tally.OWN_HABIT]
    return priors


@njit(cache=True, nogil=True)
def _take_best(counts: Counts, scratch: Scratch, used: int, wanted: Wanted, r: int, out: np.ndarray) -> int:
    priors = priors_of(scratch.tally, used, counts.repeat_share, wanted.sources)
    for row in wanted.given[r]:
        priors[scratch.lines[row]] = 0
    for line in range(used):
        priors[line] *= wanted.allowed[scratch.rows[line]]
    # Halve a bracket around the threshold; a sort would take far longer to compile and to run.
    low, high = np.float32(0), priors.max()
    for _ in range(40):
        middle = (low + high) / 2
        if np.count_nonzero(priors > middle) >= len(out):
            low = middle
        else:
            high = middle
    taken = 0
    for bound in (high, low):
        for line in range(used):
            if priors[line] > bound and taken < len(out):
                out[taken], priors[line] = scratch.rows[line], 0
                taken += 1
    return taken


@njit(cache=True, nogil=True)
def _draw(
    rows: np.ndarray,
    priors: np.ndarray,
    uniform: float,
    catalog_size: int,
    draws: np.ndarray,
    out: np.ndarray,
) -> None:
    line, passed = 0, uniform
    for c, draw in enumerate(draws):
        if draw < uniform:
            out[c] = min(catalog_size - 1, 1 + int(draw / uniform * (catalog_size - 1)))
            continue
        while line < len(priors) - 1 and passed + priors[line] <= draw:
            passed += priors[line]
            line += 1
        out[c] = rows[line]


# Compiled with other files' code, whose digest is dccb0131f76b.
