"""The ranker's loss: a head for engagement, one for each action, and one for being picked."""

from collections.abc import Sequence

import numpy as np
import torch
from numba import njit
from torch.nn.functional import softplus

from freshrank.events import HIDE
from freshrank.learner.join import Lesson
from freshrank.learner.match_training import rivals_only
from freshrank.learner.metrics import Progress
from freshrank.learner.model import Model
from freshrank.models.inputs import Candidates
from freshrank.models.ranker import Logits
from freshrank.state.ids import action_code

ENGAGED = "engaged"
_PICK_WEIGHT, _ACTION_WEIGHT = 0.5, 0.3  # of those heads' losses, beside engagement's 1
RIVALS = 2
_PAIRED, _PAIRED_WITHIN = 16, 16_384


def ranker_loss(
    model: Model,
    lessons: Sequence[Lesson],
    candidates: Candidates,
    logits: Logits,
    has_negative: np.ndarray | None,
) -> torch.Tensor:
    """The columns are those of a `Batch`. If its last stands in for negatives, `has_negative` says where."""
    positive, negative, picks = _weights(model, lessons)
    pick_logits = logits.pick[:, : 1 + RIVALS] + torch.from_numpy(
        rivals_only(candidates.items[:, : 1 + RIVALS])
    )
    loss = -pick_logits.log_softmax(1)[:, 0] @ picks * _PICK_WEIGHT
    # An action may follow long after its showing was taught. So every showing is a negative for every
    # action, and an action adds a positive: the odds that a head learns are then the action's probability.
    heads = torch.cat([logits.engaged[:, :1], logits.actions[:, 0, 1:]], 1)
    loss = loss + (positive * softplus(-heads) + negative * softplus(heads)).sum()
    if has_negative is not None:
        loss = loss + softplus(logits.engaged[:, -1]) @ (positive[:, 0] * torch.from_numpy(has_negative))
    return loss


def pairwise_loss(progress: Progress, logits: torch.Tensor) -> torch.Tensor:
    """Orders each of the latest examples, whose `logits` these are, against its user's earlier scores."""
    users, labels, scores = progress.latest(_PAIRED_WITHIN)
    earlier = _earlier_of_user(users, len(logits))
    own = labels[-len(logits) :, None]
    weights = ((earlier >= 0) & (labels[earlier] != own)) / np.maximum(
        1, (earlier >= 0).sum(1, keepdims=True)
    )
    margins = (logits[:, None] - torch.from_numpy(scores[earlier])) * torch.from_numpy(
        own * np.float32(2) - 1
    )
    return (softplus(-margins) * torch.from_numpy(weights.astype(np.float32))).sum()


@njit(cache=True, nogil=True)
def _earlier_of_user(users: np.ndarray, count: int) -> np.ndarray:
    """[count, _PAIRED]: for each of the last `count` places, earlier ones with the same user, or −1."""
    earlier = np.full((count, _PAIRED), -1, np.int32)
    # Places are chained by the low bits of their user's id, which is a hash.
    latest, previous = np.full(4096, -1, np.int32), np.empty(len(users), np.int32)
    for place, user in enumerate(users):
        previous[place], latest[user & 4095] = latest[user & 4095], place
    for i in range(count):
        own, found = len(users) - count + i, 0
        place = previous[own]
        while place >= 0 and found < _PAIRED:
            if users[place] == users[own]:
                earlier[i, found] = place
                found += 1
            place = previous[place]
    return earlier


def _weights(model: Model, lessons: Sequence[Lesson]) -> tuple[torch.Tensor, ...]:
    """Of each head's positive and negative [lessons, action rows], engagement first; and of each pick."""
    column = {key: row for row, key in enumerate(model.actions.keys.tolist()) if key}
    label_weights = model.settings.label_weights
    positive, negative = np.zeros((2, len(lessons), model.actions.size), np.float32)
    labelled = np.array([lesson.labelled for lesson in lessons])
    positive[:, 0] = labelled & np.array([lesson.showing.engaged for lesson in lessons])
    negative[:] = labelled[:, None]
    negative[:, 0] -= positive[:, 0]
    scales = np.full(positive.shape, _ACTION_WEIGHT, np.float32)
    scales[:, 0] = 1
    for i, lesson in enumerate(lessons):
        for action in lesson.actions:
            if row := column.get(action_code(action)):
                positive[i, row] = 1
            for head, weight in label_weights.get(action, {}).items():
                if head == ENGAGED and action == HIDE and lesson.showing.engaged:
                    continue  # the weight would fall on a positive, and lift the item that was hidden
                if head == ENGAGED or action_code(head) in column:
                    scales[i, 0 if head == ENGAGED else column[action_code(head)]] *= weight
    users = np.array([lesson.showing.weight for lesson in lessons], np.float32)
    scales *= users[:, None]
    picks = users * np.array([lesson.pick for lesson in lessons])
    return tuple(map(torch.from_numpy, (positive * scales, negative * scales, picks)))
