"""DIN's local activation unit, and the means of a history that it is measured against."""

import numpy as np
import torch

from freshrank.models.activations import ACTIVATIONS, Dice
from freshrank.models.affine import affine
from freshrank.models.embedding import ItemEmbedding
from freshrank.models.encoders import Encoder, Scene
from freshrank.models.inputs import Candidates, Requests
from freshrank.models.interaction import Mlp
from freshrank.models.network import Linear
from freshrank.models.runs import in_runs
from freshrank.models.searches import long_span
from freshrank.models.sizes import Sizes
from freshrank.retrieval.lanes import WIDE

_UNITS = 36


class ShortMean(Encoder):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.width = sizes.dim

    def forward(self, scene: Scene) -> torch.Tensor:
        present = scene.present[..., None]
        if scene.gaze:
            scene.gaze.add(present.mT.float())
        total = (scene.embed(scene.recent) * present).sum(1)
        return (total / present.sum(1).clamp(min=1))[:, None].expand_as(scene.candidates)


class LongMean(Encoder):
    """The mean of the older items that were engaged with: a mean could not tell a skip from a click."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.width, self.span = sizes.dim, long_span(sizes)

    def prepare(
        self, items: ItemEmbedding, requests: Requests, candidates: Candidates
    ) -> tuple[np.ndarray, np.ndarray]:
        rows = requests.engaged_items(self.span)
        return rows, np.sqrt(np.maximum(1, np.count_nonzero(rows, axis=1, keepdims=True)).astype(np.float32))

    def forward(self, scene: Scene) -> torch.Tensor:
        rows, roots = scene.prepared[self]
        if not rows.shape[1]:
            return torch.zeros_like(scene.candidates)
        if scene.gaze:
            scene.gaze[..., self.span].add((torch.as_tensor(rows) > 0)[:, None].float())
        mean = scene.items.bag(rows) / torch.as_tensor(roots)  # a bag divides by the other root
        return mean[:, None].expand_as(scene.candidates)


class LocalActivation(Encoder):
    """An MLP on action ‖ candidate ‖ their product weighs each action. The weights are not normalised."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.width = sizes.dim
        self.first, self.second = Linear(3 * sizes.dim, _UNITS), Linear(_UNITS, 1)
        self.activation = ACTIVATIONS[sizes.activation](_UNITS)

    def forward(self, scene: Scene) -> torch.Tensor:
        present = scene.present
        actions = scene.embed(scene.recent) * present[..., None]
        # The first layer is affine in the candidate, so each action becomes a matrix and a bias, once.
        of_action, of_candidate, of_product = self.first.weight.chunk(3, 1)
        matrices = (actions[:, :, None] * of_product + of_candidate).flatten(1, 2).mT
        biases = (actions @ of_action.T + self.first.bias).flatten(1)[:, None]

        def weigh(candidates: torch.Tensor) -> torch.Tensor:
            """[requests, run, actions]"""
            alone = len(candidates) == 1 and candidates.shape[1] >= WIDE
            if (
                alone
                and isinstance(self.activation, Dice)
                and candidates.is_cpu
                and not torch.is_grad_enabled()
            ):
                units = affine(matrices[0].T, candidates[0]).unflatten(0, (-1, _UNITS))
                sums = self.activation.weighed_sums(units, biases.view(-1, _UNITS), self.second.weight[0])
                return sums.T[None] + self.second.bias
            units = torch.baddbmm(biases, candidates, matrices).unflatten(2, (-1, _UNITS))
            return self.second(self.activation(units, present[:, None].expand(units.shape[:3])))[..., 0]

        def encode(run: slice) -> torch.Tensor:
            weights = weigh(scene.candidates[:, run])
            if scene.gaze:  # a negative weight sways the score as much as a positive one
                scene.gaze[:, run].add(weights.abs() * present[:, None])
            return weights @ actions

        return in_runs(encode, scene.candidates.shape[1], biases.numel(), biases.device)


def din_layers(sizes: Sizes, encoded: int) -> Mlp:
    return Mlp(sizes, encoded, activation=ACTIVATIONS[sizes.activation])
