"""The numeric features of a request and of its candidates, each scaled to about ±1.

Stored weights depend on this layout. A surprise is a label less its item's usual rate.

    request   0–3    usual rate; popularity and age of the latest items; mean surprise
              4–11   rate and surprise, at four fades
              12–18  the same in this context and this session; lengths; share of repeats
              19–23  time since the latest actions; no history; overall rate lately; the last label
              24–26  how well co-visitation and trending explain the latest actions
    candidate 0      log prior
              1–14   engagements, showings and rate at four half-lives; lift over its users' rates
              15–19  age, idleness, distance from the user's popularity and age; never shown
              20–30  shares among the followers of the history and of the cohorts
              31–36  the user's own actions on it, and how long ago
              37–43  the user's taste for its category, and for all its tokens
              44–47  likeness to the last item in popularity, age and category
              48–53  what the request says of its own followers
"""

import numpy as np
from numba import njit

from freshrank.models import tally as columns
from freshrank.models.tally import COLUMNS, SESSION_SECONDS, Counts, Scratch, overall_rate
from freshrank.retrieval import lanes
from freshrank.retrieval.lanes import LANES, prefetch
from freshrank.retrieval.powers import log
from freshrank.state import covisits
from freshrank.state.counters import HALF_LIVES, HITS, LIFT, SHOWN, SPANS, WON
from freshrank.state.covisits import ANY, CELLS

REQUEST_NUMBERS, CANDIDATE_NUMBERS = 27, 54
QUICK_NUMBERS = 48  # the rest come from `of_neighbours`
USUAL_RATE, _POPULARITY, _NOVELTY, _MEAN_SURPRISE = range(4)  # places among a request's numbers
_TASTE_DEPTH = 256
_FADES = np.array([0.5, 0.85, 0.97, 0.997])
_SHARE_COLUMNS = np.r_[:8, columns.COHORT_LATELY, columns.COHORT_ANY]
_LONGEST_AGE = 3e7


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _log_age(seconds: float) -> float:
    return log(1 + min(seconds, _LONGEST_AGE)) / 6 - 1


@njit(cache=True, nogil=True, fastmath=True)
def of_request(
    counts: Counts,
    scratch: Scratch,
    items: np.ndarray,
    engaged: np.ndarray,
    ages: np.ndarray,
    same_context: np.ndarray,
    surprise: np.ndarray,
    out: np.ndarray,
) -> None:
    usual, length = overall_rate(counts.overall, -1), len(items)
    seen, born, lines, tally = counts.items, counts.born, scratch.lines, scratch.tally
    for span, fade in enumerate(_FADES):
        weight, total, won, surprised = 1.0, 0.0, 0.0, 0.0
        for place in range(len(surprise)):
            total, won = total + weight, won + weight * engaged[place]
            surprised += weight * surprise[place]
            weight *= fade
            if weight < 0.01:
                break
        out[4 + span] = 3 * (won - usual * total) / (total + span + 0.5)
        out[8 + span] = 3 * surprised / (total + span + 0.5)
    out[USUAL_RATE], out[_MEAN_SURPRISE] = usual + (out[6] + out[7]) / 6, out[11] / 3

    alike = alike_won = alike_surprise = session = session_surprise = repeats = 0.0
    for place in range(len(surprise)):
        if same_context[place]:
            alike, alike_won = alike + 1, alike_won + engaged[place]
            alike_surprise += surprise[place]
        if ages[place] < SESSION_SECONDS:
            session, session_surprise = session + 1, session_surprise + surprise[place]
        line = lines[items[place]]
        repeats += tally[line, columns.OWN_ENGAGED] + tally[line, columns.OWN_SKIPPED] > 1
    out[12], out[13] = 3 * (alike_won - usual * alike) / (alike + 2), 3 * alike_surprise / (alike + 2)
    out[14], out[15] = log(1 + alike) / 3, log(1 + length) / 3 - 1
    out[16], out[17] = log(1 + session) / 2, 3 * session_surprise / (session + 2)
    out[18] = 2 * repeats / (len(surprise) + 5)
    out[19] = _log_age(ages[0] if length else _LONGEST_AGE)
    out[20] = _log_age(ages[min(4, length - 1)] if length else _LONGEST_AGE)
    out[21], out[22] = length == 0, 4 * (overall_rate(counts.overall, 0) - usual)
    out[23] = 2 * (engaged[0] - usual) if length else 0

    # How well the counts explain the latest actions says how far to trust them for the next.
    for place in range(min(length, 8)):
        line = lines[items[place]]
        out[24 + (place > 1)] += log(1 + 3000 * tally[line, columns.BY_LONG]) / (4 if place < 2 else 12)
        out[26] += log(1 + 3000 * tally[line, columns.TREND]) / 16

    popularity = novelty = total = 0.0
    for place in range(min(length, 24)):
        weight = 0.88**place
        popularity += weight * log(seen[items[place], SHOWN, -1] + 0.5)
        novelty += weight * log(100 + counts.step - born[items[place]] if items[place] else 100)
        total += weight
    out[_POPULARITY] = popularity / total / 3 - 1 if length else 0
    out[_NOVELTY] = novelty / total / 3 - 3 if length else 0


@njit(cache=True, nogil=True, fastmath=True)
def add_tastes(
    counts: Counts,
    tastes: np.ndarray,
    items: np.ndarray,
    engaged: np.ndarray,
    surprise: np.ndarray,
    mean: float,
) -> None:
    """Per token: its recent share of actions, its showings, its engagements and its summed surprise."""
    recent, tokens = 0.2, counts.tokens
    for place in range(min(_TASTE_DEPTH, len(items))):
        for token in tokens[items[place]]:
            if token != 0:
                tastes[token, 0] += recent
                tastes[token, 1] += 1
                tastes[token, 2] += engaged[place]
                tastes[token, 3] += surprise[place] - mean
        recent *= 0.8


@njit(cache=True, nogil=True)
def clear_tastes(counts: Counts, tastes: np.ndarray, items: np.ndarray) -> None:
    tokens = counts.tokens
    for row in items[:_TASTE_DEPTH]:
        for token in tokens[row]:
            if token != 0:
                tastes[token, :] = 0


@njit(cache=True, nogil=True, fastmath=True)
def of_candidates(
    counts: Counts,
    scratch: Scratch,
    rows: np.ndarray,
    log_priors: np.ndarray,
    items: np.ndarray,
    ages: np.ndarray,
    request: np.ndarray,
    numbers: np.ndarray,
) -> None:
    lines, _, tally, tastes = scratch
    seen, stamps, born, tokens, step = counts.items, counts.stamps, counts.born, counts.tokens, counts.step
    usual, depth = overall_rate(counts.overall, -1), min(_TASTE_DEPTH, len(ages)) + 3
    last = items[0] if len(items) else 0
    last_popularity = log(seen[last, SHOWN, -1] + 0.5)
    for c, row in enumerate(rows):
        ahead = rows[min(c + 4, len(rows) - 1)]
        prefetch(seen, ahead)
        prefetch(stamps, ahead)
        prefetch(born, ahead)
        prefetch(tokens, ahead)
        out, line = numbers[c], lines[row]
        out[0] = log_priors[c] / 2 + 3.5
        idle = step - stamps[row] if row else 0.0
        for span in range(SPANS):
            fade = np.exp(np.float32(-0.693 * min(60.0, idle / HALF_LIVES[span])))
            shown, won = seen[row, SHOWN, span] * fade, seen[row, WON, span] * fade
            out[1 + span] = log(seen[row, HITS, span] * fade + 0.1) / 2.5 + 0.3 - 0.3 * span
            out[5 + span] = log(shown + 0.1) / 2.5 + 0.3 - 0.3 * span
            out[9 + span] = 5 * (won - usual * shown) / (shown + 5)
        lift = seen[row, LIFT, -1] * fade
        out[13], out[14] = 5 * lift / (shown + 3), 7 * lift / (shown + 15)
        out[15] = log(100 + (step - born[row] if row else 0)) / 3 - 3
        out[16] = log(30 + idle) / 3 - 2
        out[17] = abs(log(shown + 0.5) / 3 - 1 - request[_POPULARITY]) * 2 if len(ages) else 0
        out[18] = abs(out[15] - request[_NOVELTY]) * 2 if len(ages) else 0
        out[19] = shown == 0

        for place, column in enumerate(_SHARE_COLUMNS):
            share = abs(tally[line, column])
            out[20 + place] = log(1 + 3000 * share) / 2 if share else 0
        taste = tally[line, columns.BY_TASTE]
        out[20 + columns.BY_TASTE] *= np.sign(taste)
        out[30] = 2 * taste / (tally[line, columns.BY_LONG_ENGAGED] + 2 * abs(taste) + 0.001)

        place = int(tally[line, columns.OWN_PLACE])
        out[31], out[32] = (
            log(1 + tally[line, columns.OWN_ENGAGED]),
            log(1 + tally[line, columns.OWN_SKIPPED]),
        )
        if place:
            out[33], out[34], out[35] = 1, 2 - log(place) / 3, _log_age(ages[place - 1])
            out[36] = ages[place - 1] < SESSION_SECONDS

        if last and row:
            out[44] = (log(seen[row, SHOWN, -1] + 0.5) - last_popularity) / 2
            out[45] = abs(out[44])
            out[46] = log(30 + abs(born[row] - born[last])) / 2 - 4
            out[47] = tokens[row, 0] != 0 and tokens[row, 0] == tokens[last, 0]

        # The first token, which is the category where there is one; then the mean over all.
        members = 0
        for token in tokens[row]:
            if token != 0:
                recent, shown = np.sqrt(tastes[token, 0]), tastes[token, 1]
                share, liking = np.sqrt(tastes[token, 2] / depth), tastes[token, 3] / (shown + 4)
                if members == 0:
                    out[37], out[38], out[39], out[40] = (
                        2 * recent,
                        3 * share,
                        6 * liking,
                        log(1 + shown) / 3,
                    )
                out[41], out[42], out[43] = out[41] + 2 * recent, out[42] + 3 * share, out[43] + 6 * liking
                members += 1
        for column in range(41, 44):
            out[column] /= max(1, members)


@njit(cache=True, nogil=True, fastmath=True)
def of_neighbours(counts: Counts, scratch: Scratch, triggers: np.ndarray, numbers: np.ndarray) -> None:
    """What the request's tally says of each candidate's own followers."""
    lines, _, tally, _ = scratch
    cell_items, cell_weights = counts.cell_items, counts.cell_weights
    sums = np.empty(LANES, np.float32)
    for c, trigger in enumerate(triggers):
        ahead = triggers[min(c + 4, len(triggers) - 1)] * CELLS
        for cell in range(ahead, ahead + 32, 4):
            prefetch(cell_weights, cell)
            prefetch(cell_items, cell)
        weighted, square, total = lanes.splat(0, LANES), np.float32(0), np.float32(0)
        for cell in range(np.uint32(trigger * CELLS), np.uint32(trigger * CELLS + counts.filled[trigger])):
            at, weight = (
                lines[np.uint32(cell_items[cell])] * COLUMNS + columns.BY_ANY,
                cell_weights[cell, ANY],
            )
            weighted = lanes.add_product(weighted, lanes.splat(weight, LANES), lanes.load(tally, at, LANES))
            total, square = total + weight, square + weight * weight
        if total > 0:
            lanes.store(sums, 0, weighted)
            near, far, known, recent, surprise = sums[0], sums[1], sums[2], sums[3], sums[4]
            unit = np.exp2(np.float32((counts.step - counts.bases[trigger]) / covisits.HALF_LIVES[ANY]))
            total += 5 * unit
            numbers[c, 48], numbers[c, 49] = log(1 + 3000 * near / total), log(1 + 3000 * far / total)
            numbers[c, 50], numbers[c, 51] = 3 * known / total, log(1 + 100 * recent / total)
            numbers[c, 52] = 5 * surprise / (known + 3 * unit)
            numbers[c, 53] = log(1 + 100 * near / np.sqrt(square))


# Compiled with other files' code, whose digest is 685db28cc885.
