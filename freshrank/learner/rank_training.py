"""The ranker's loss: a head for engagement, one for each action, and one for being picked."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import softplus

from freshrank.learner.join import Lesson
from freshrank.learner.match_training import rivals_only
from freshrank.learner.model import Model
from freshrank.models.inputs import Candidates
from freshrank.models.ranker import Logits
from freshrank.state.ids import action_code
from freshrank.tune import T

ENGAGED = "engaged"
RIVALS = T("rivals", 3)


def rival_columns(blend: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """[picks, RIVALS]: slate columns drawn as the matcher would propose them, given its logits."""
    chances = np.exp(blend[:, 1:] - blend[:, 1:].max(axis=1, keepdims=True)).cumsum(axis=1)
    draws = random.random((len(blend), RIVALS)) * chances[:, -1:]
    return 1 + (chances[:, None, :-1] <= draws[:, :, None]).sum(axis=2)


def ranker_loss(
    model: Model, lessons: Sequence[Lesson], candidates: Candidates, logits: Logits, sampled: bool
) -> torch.Tensor:
    """Column 0 is each lesson's item, and the next RIVALS are for picks.

    With `sampled`, the log has no negatives, and the last column stands in for one.
    """
    positive, negative, picks = _weights(model, lessons)
    pick_logits = logits.pick[:, : 1 + RIVALS] + torch.from_numpy(
        rivals_only(candidates.items[:, : 1 + RIVALS])
    )
    loss = -pick_logits.log_softmax(1)[:, 0] @ picks * T("pick_weight", 0.5)
    # An action may follow long after its showing was taught. So every showing is a negative for every
    # action, and an action adds a positive: the odds that a head learns are then the action's probability.
    heads = torch.cat([logits.engaged[:, :1], logits.actions[:, 0, 1:]], 1)
    loss = loss + (positive * softplus(-heads) + negative * softplus(heads)).sum()
    if sampled:
        is_rival = torch.from_numpy(rivals_only(candidates.items)[:, -1] == 0)
        loss = loss + softplus(logits.engaged[:, -1]) @ (positive[:, 0] * is_rival)
    return loss


def _weights(model: Model, lessons: Sequence[Lesson]) -> tuple[torch.Tensor, ...]:
    """Of each head's positive and negative [lessons, action rows], engagement first; and of each pick."""
    column = {key: row for row, key in enumerate(model.actions.keys.tolist()) if key}
    label_weights = model.settings.label_weights
    positive, negative = np.zeros((2, len(lessons), model.actions.size), np.float32)
    labelled = np.array([lesson.labelled for lesson in lessons])
    positive[:, 0] = labelled & np.array([lesson.showing.engaged for lesson in lessons])
    negative[:] = labelled[:, None]
    negative[:, 0] -= positive[:, 0]
    scales = np.full(positive.shape, T("act_weight", 0.3), np.float32)
    scales[:, 0] = 1
    for i, lesson in enumerate(lessons):
        for action in lesson.actions:
            if row := column.get(action_code(action)):
                positive[i, row] = 1
            for head, weight in label_weights.get(action, {}).items():
                if head == ENGAGED or action_code(head) in column:
                    scales[i, 0 if head == ENGAGED else column[action_code(head)]] *= weight
    users = np.array([lesson.showing.weight for lesson in lessons], np.float32)
    scales *= users[:, None]
    picks = users * np.array([lesson.pick for lesson in lessons])
    return tuple(map(torch.from_numpy, (positive * scales, negative * scales, picks)))
