"""Tells when the progressive metrics have collapsed, so that the weights are held back."""

import numpy as np

from freshrank.learner.metrics import Progress, auc, log_losses
from freshrank.state.table import Values

_WINDOW, _EVERY = 2048, 256
_LOSS_WINDOW = 512  # a loss that blows up is plain sooner than an AUC that sinks
_LEAST_OF_A_LABEL = 50
_WORST_LOSS = 2 * np.log(2)  # twice as bad as always saying one half
# One step that is not finite may be its batch's fault. A run of them is the weights', which cannot recover.
_MOST_SKIPPED = 3
# The usual AUC follows the data this slowly, so a lasting change is accepted after some 40,000 examples.
_ADAPT = _EVERY / 20_000


class Guard(Values):
    def __init__(self) -> None:
        super().__init__(
            usual_auc=np.full(1, 0.5),
            next_check=np.full(1, _WINDOW),
            collapsed=np.zeros(1, np.bool_),
            skipped=np.zeros(1, np.int64),
        )

    @property
    def collapsed(self) -> bool:
        return bool(self["collapsed"][0] or self["skipped"][0] >= _MOST_SKIPPED)

    def check(self, progress: Progress, finite: bool) -> None:
        """Call it after each step, with whether the step's loss and gradients were finite."""
        self["skipped"][0] = 0 if finite else self["skipped"][0] + 1
        if progress.count < self["next_check"][0]:
            return
        self["next_check"][0] = progress.count + _EVERY
        _, labels, logits = progress.latest(_WINDOW)
        collapsed = log_losses(labels, logits)[-_LOSS_WINDOW:].mean() > _WORST_LOSS
        if _LEAST_OF_A_LABEL <= labels.sum() <= len(labels) - _LEAST_OF_A_LABEL:
            edge, usual_edge = (auc(labels, logits) or 0) - 0.5, self["usual_auc"][0] - 0.5
            collapsed |= usual_edge > 0.08 and edge < usual_edge / 4
            self["usual_auc"][0] += _ADAPT * (edge - usual_edge)
        self["collapsed"][0] = collapsed

    def start_over(self, progress: Progress) -> None:
        """For when the weights were replaced: the examples that the old ones scored say nothing of them."""
        self["collapsed"][0], self["next_check"][0] = False, progress.count + _WINDOW
        self["skipped"][0] = 0
