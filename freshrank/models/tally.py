"""For one request, what the counts say of every item that they mention."""

from typing import NamedTuple

import numpy as np
from numba import njit

from freshrank.retrieval import lanes
from freshrank.retrieval.lanes import LANES
from freshrank.state import counters, covisits
from freshrank.state.counters import SHOWN, WON
from freshrank.state.covisits import ANY, CELLS, ENGAGED, LATELY, NEXT

TRIGGERS = 32  # latest actions whose followers are tallied
COHORTS = 6  # context and profile tokens whose followers are tallied
OWN_DEPTH = 1024  # latest actions among which repeats are counted
SESSION_SECONDS = 1800.0

# The columns of a tally. The first eight each sum one of the four weights of the history's followers.
BY_LATELY, BY_ENGAGED, BY_NEXT, BY_SESSION, BY_TASTE, BY_LONG_ENGAGED, BY_ANY, BY_LONG = range(8)
_load_weights = lanes.loader([LATELY, ENGAGED, NEXT, LATELY, ENGAGED, ENGAGED, ANY, ANY])
# These follow BY_ANY and BY_LONG, so that one load reads all five.
OWN_KNOWN, OWN_RECENT, OWN_SURPRISE = range(8, 11)
COHORT_LATELY, COHORT_ANY, TREND, OWN_ENGAGED, OWN_SKIPPED, OWN_PLACE, OWN_HABIT = range(11, 18)
COLUMNS = 18


class Counts(NamedTuple):
    """The arrays of `Counters`, `Covisits` and `Catalog`, as compiled code takes them."""

    step: float
    overall: np.ndarray
    repeat_share: float
    trending: np.ndarray
    shares: np.ndarray
    items: np.ndarray
    stamps: np.ndarray
    born: np.ndarray
    tokens: np.ndarray
    ids: np.ndarray
    trigger_slots: np.ndarray
    trigger_ids: np.ndarray
    bases: np.ndarray
    totals: np.ndarray
    filled: np.ndarray
    cell_items: np.ndarray
    cell_weights: np.ndarray


class Scratch(NamedTuple):
    """Working memory, all zero between requests. Line 0 of `tally` is that of any unmentioned item."""

    lines: np.ndarray  # [items] each item's line in the tally
    rows: np.ndarray  # [lines] and back
    tally: np.ndarray  # [lines, COLUMNS]
    tastes: np.ndarray  # [tokens, 4]


def new_scratch(items: int, tokens: int) -> Scratch:
    lines = 3 + (TRIGGERS + COHORTS) * CELLS + counters.SPANS * counters.TRENDING + OWN_DEPTH
    return Scratch(
        np.zeros(items, np.int32),
        np.zeros(lines, np.int32),
        np.zeros((lines, COLUMNS), np.float32),
        np.zeros((tokens, 4), np.float32),
    )


@njit(cache=True, nogil=True)
def _open_lines(lines: np.ndarray, rows: np.ndarray, used: int, items: np.ndarray) -> int:
    """Give a line to each of the items that has none; returns the number now in use."""
    for item in items:  # without a branch, which would often be mispredicted
        is_new = lines[np.uint32(item)] == 0
        lines[np.uint32(item)] += is_new * used
        rows[np.uint32(used)] = item
        used += is_new
    return used


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def overall_rate(overall: np.ndarray, span: int) -> float:
    return (overall[WON, span] + 1) / (overall[SHOWN, span] + 2)


@njit(cache=True, nogil=True, fastmath=True)
def surprises(counts: Counts, items: np.ndarray, engaged: np.ndarray) -> np.ndarray:
    """Each action's label less its item's usual rate: how much more this user liked it than others did."""
    usual, seen = overall_rate(counts.overall, -1), counts.items
    found = np.empty(len(items), np.float32)
    for place, row in enumerate(items):
        # Less the action itself, which the item's counts hold by now.
        won, shown = max(0, seen[row, WON, -1] - engaged[place]), max(0, seen[row, SHOWN, -1] - 1)
        found[place] = engaged[place] - (won + 5 * usual) / (shown + 5)
    return found


@njit(cache=True, nogil=True, fastmath=True)
def _shares(counts: Counts, trigger: int, per_weight: np.ndarray) -> None:
    """What one unit of each of a trigger's weights is as a share of its total, smoothed."""
    for kind in range(4):
        unit = 2 ** ((counts.step - counts.bases[trigger]) / covisits.HALF_LIVES[kind]) if trigger else 1.0
        per_weight[kind] = 1 / (counts.totals[trigger, kind] + (2 if kind == NEXT else 5) * min(unit, 1e30))


@njit(cache=True, nogil=True, fastmath=True)
def fill(
    counts: Counts,
    scratch: Scratch,
    items: np.ndarray,
    engaged: np.ndarray,
    ages: np.ndarray,
    surprise: np.ndarray,
    triggers: np.ndarray,
    cohorts: np.ndarray,
) -> int:
    """Tally one request, whose actions come latest first; returns the number of lines in use."""
    lines, rows, tally, _ = scratch
    cell_items, cell_weights = counts.cell_items, counts.cell_weights
    used, liked = 1, 0
    share, gains = np.empty(4, np.float32), np.empty(8, np.float32)
    mean_surprise = surprise[:TRIGGERS].sum() / (len(surprise[:TRIGGERS]) + 2)
    for place in range(min(TRIGGERS, len(items))):
        trigger = triggers[place]
        _shares(counts, trigger, share)
        slow = 0.05 * 0.97**place
        gains[BY_LATELY] = share[LATELY] * 0.2 * 0.8**place
        gains[BY_ANY] = share[ANY] * 0.2 * 0.8**place
        gains[BY_ENGAGED] = share[ENGAGED] * 0.25 * 0.75**liked * engaged[place]
        gains[BY_NEXT] = share[NEXT] * 0.6 * 0.4**place
        gains[BY_SESSION] = share[LATELY] * slow * (ages[place] < SESSION_SECONDS)
        gains[BY_LONG] = share[ANY] * slow
        gains[BY_TASTE] = share[ENGAGED] * slow * (surprise[place] - mean_surprise)
        gains[BY_LONG_ENGAGED] = share[ENGAGED] * slow * engaged[place]
        liked += engaged[place]
        start, stop = trigger * CELLS, trigger * CELLS + counts.filled[trigger]
        used = _open_lines(lines, rows, used, cell_items[start:stop])
        gain = lanes.load(gains, 0, LANES)
        for cell in range(np.uint32(start), np.uint32(stop)):
            at = lines[np.uint32(cell_items[cell])] * COLUMNS
            added = lanes.add_product(
                lanes.load(tally, at, LANES), gain, _load_weights(cell_weights, 4 * cell)
            )
            lanes.store(tally, at, added)

    known = max(1, np.count_nonzero(cohorts))
    for trigger in cohorts:
        _shares(counts, trigger, share)
        start, stop = trigger * CELLS, trigger * CELLS + counts.filled[trigger]
        used = _open_lines(lines, rows, used, cell_items[start:stop])
        for cell in range(start, stop):
            line = lines[cell_items[cell]]
            tally[line, COHORT_LATELY] += share[LATELY] / known * cell_weights[cell, LATELY]
            tally[line, COHORT_ANY] += share[ANY] / known * cell_weights[cell, ANY]

    trending, shares = counts.trending, counts.shares
    for span in range(counters.SPANS):
        used = _open_lines(lines, rows, used, trending[span])
        for place in range(counters.TRENDING):
            tally[lines[trending[span, place]], TREND] += shares[span, place] / counters.SPANS

    overall_surprise = surprise.sum() / (len(surprise) + 2)
    used = _open_lines(lines, rows, used, items[:OWN_DEPTH])
    for place in range(min(OWN_DEPTH, len(items))):
        line = lines[items[place]]
        tally[line, OWN_ENGAGED if engaged[place] else OWN_SKIPPED] += 1
        tally[line, OWN_HABIT] += engaged[place] / (1 + place / 100)
        tally[line, OWN_RECENT] += 1 / (1 + place / 3)
        tally[line, OWN_SURPRISE] += surprise[place] - overall_surprise
        if tally[line, OWN_PLACE] == 0:
            tally[line, OWN_PLACE], tally[line, OWN_KNOWN] = place + 1, 1

    # Row 0 stands for every unknown item, so what was tallied for it means nothing.
    tally[lines[0]] = 0
    return used


@njit(cache=True, nogil=True)
def clear(scratch: Scratch, used: int) -> None:
    for line in range(1, used):
        scratch.lines[scratch.rows[line]] = 0
    scratch.tally[:used] = 0


# Compiled with other files' code, whose digest is 4c4c63f7b94c.
