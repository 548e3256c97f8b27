"""Which items follow a trigger: an earlier item, or a cohort such as a surface or a profile value."""

import numpy as np
from numba import njit

from freshrank.state.table import Table, distinct
from freshrank.state.vocabulary import Vocabulary

CELLS = 256
# A cell has four weights: any action lately; any action; engagement after engagement; the very next action.
LATELY, ANY, ENGAGED, NEXT = range(4)
HALF_LIVES = np.array([5_000.0, 150_000.0, 150_000.0, 150_000.0])
_RESCALE_AFTER = 40 * HALF_LIVES.min()


class Covisits:
    """Each trigger keeps its CELLS heaviest followers.

    Instead of fading old weights, new ones grow: a weight is in units of 2^((step − base) / half-life).
    So an event changes a few cells, and a delta carries only those.
    """

    def __init__(self, capacity: int) -> None:
        self.vocabulary = Vocabulary(capacity)
        self.triggers = Table(base=(np.float64,), total=(np.float32, 4), filled=(np.int32,))
        self.cells = Table(item=(np.int32,), weight=(np.float32, 4))
        self.cells.grow(CELLS)
        self.vocabulary.on_drop.append(self.triggers.reset)

    def add(self, triggers: np.ndarray, items: np.ndarray, weights: np.ndarray, step: float) -> None:
        """Count pairs of a trigger's stable id and an item's row, each with its four weights."""
        self.vocabulary.next_turn()
        rows, new = self.vocabulary.admit(triggers)
        self.triggers.reset(new)
        self.triggers["base"][new] = step
        self.cells.grow(self.vocabulary.size * CELLS)
        used = distinct(rows[rows > 0])
        self._rescale(used[step - self.triggers["base"][used] > _RESCALE_AFTER], step)
        table = self.triggers
        units = 2 ** (np.where(rows > 0, step - table["base"][rows], 0)[:, None] / HALF_LIVES)
        self.cells.touch(
            _add(
                table["total"], table["filled"], self.cells["item"], self.cells["weight"],
                rows, items, weights, units.astype(np.float32),
            )
        )  # fmt: skip
        table.touch(used)

    def forget_items(self, rows: np.ndarray) -> None:
        self.cells.reset(np.flatnonzero(np.isin(self.cells["item"][: self.cells.size], rows)))

    def _rescale(self, rows: np.ndarray, step: float) -> None:
        for row in rows.tolist():
            fade = 0.5 ** ((step - self.triggers["base"][row]) / HALF_LIVES)
            cells = np.arange(row * CELLS, row * CELLS + self.triggers["filled"][row])
            self.cells["weight"][cells] *= fade
            self.triggers["total"][row] *= fade
            self.triggers["base"][row] = step
            self.cells.touch(cells)


@njit(cache=True, nogil=True, fastmath=True)
def _add(
    total: np.ndarray,
    filled: np.ndarray,
    cell_items: np.ndarray,
    cell_weights: np.ndarray,
    triggers: np.ndarray,
    items: np.ndarray,
    weights: np.ndarray,
    units: np.ndarray,
) -> np.ndarray:
    changed = np.zeros(len(triggers), np.int64)
    for i, trigger in enumerate(triggers):
        if trigger == 0 or items[i] == 0:
            continue
        start = trigger * CELLS
        followers = cell_items[start : start + filled[trigger]]
        found = 0
        for j in range(len(followers)):  # no early exit, so that the loop is vectorised
            found += (j + 1) * (followers[j] == items[i])
        cell = start + found - 1
        if not found:
            if filled[trigger] < CELLS:
                cell = start + filled[trigger]
                filled[trigger] += 1
            else:
                cell = start + _lightest(cell_weights[start : start + CELLS], units[i])
            cell_items[cell] = items[i]
            cell_weights[cell] = 0
        for kind in range(4):
            cell_weights[cell, kind] += weights[i, kind] * units[i, kind]
            total[trigger, kind] += weights[i, kind] * units[i, kind]
        changed[i] = cell
    return changed


@njit(cache=True, nogil=True, fastmath=True)
def _lightest(weights: np.ndarray, units: np.ndarray) -> int:
    """Recent weight counts extra, or a newcomer would be gone before its second visit."""
    lately, ever = np.float32(2) / units[LATELY], np.float32(1) / units[ANY]
    lightest, least = 0, np.float32(3e38)
    for j in range(len(weights)):
        weight = weights[j, LATELY] * lately + weights[j, ANY] * ever
        if weight < least:
            lightest, least = j, weight
    return lightest
