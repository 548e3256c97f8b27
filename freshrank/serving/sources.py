"""The counted sources of candidates, each on its own. Matching sees only their sum."""

import numpy as np

from freshrank.learner.encoding import Encoded, Encoder
from freshrank.learner.model import Model
from freshrank.models import tally
from freshrank.models.features import priors_of

COUNTED = "covisits", "trending", "repeats"


class Sources:
    def __init__(self, model: Model, encoder: Encoder) -> None:
        self._model, self._encoder = model, encoder
        self._scratch = tally.new_scratch(0, 0)

    def weights(self, encoded: Encoded) -> tuple[np.ndarray, np.ndarray]:
        """The item rows that any source mentions for one request, and [rows, COUNTED] weights."""
        model, requests, counts = self._model, encoded.requests, self._encoder.counts()
        if len(self._scratch.lines) < model.items.size:
            self._scratch = tally.new_scratch(2 * model.items.size, 0)
        scratch, known = self._scratch, slice(requests.lengths[0])
        items, engaged, ages = requests.items[0, known], requests.engaged[0, known], requests.ages[0, known]
        triggers, cohorts = map(model.covisits.vocabulary.find, (encoded.triggers[0], encoded.cohorts[0]))
        surprise = tally.surprises(counts, items[: tally.OWN_DEPTH], engaged)
        used = tally.fill(counts, scratch, items, engaged, ages, surprise, triggers, cohorts)
        alone = np.eye(len(COUNTED), dtype=np.float32)
        weights = np.stack([priors_of(scratch.tally, used, counts.repeat_share, one) for one in alone], 1)
        rows = scratch.rows[1:used].copy()
        tally.clear(scratch, used)
        return rows, weights[1:]
