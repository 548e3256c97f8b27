"""BST: a Transformer over the recent actions and the candidate, placed by the time before the request."""

import torch
from torch import nn

from freshrank.models.encoders import Encoder, Scene
from freshrank.models.interaction import Mlp
from freshrank.models.runs import in_runs
from freshrank.models.sizes import Sizes
from freshrank.models.transformer import AppendedTransformer


class Bst(Encoder):
    """Tokens are item ‖ action and age. The output is every token, flattened."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.width = 2 * sizes.dim * (sizes.short_history + 1)
        self.now = nn.Parameter(torch.zeros(sizes.dim))  # the candidate's position
        self.transformer = AppendedTransformer(2 * sizes.dim, sizes.attention_heads, sizes.blocks)

    def forward(self, scene: Scene) -> torch.Tensor:
        actions = torch.cat([scene.recent_items, scene.recent_manners], -1)  # [requests, actions, 2 dim]
        candidates = torch.cat([scene.candidates, self.now.expand_as(scene.candidates)], -1)

        def encode(run: slice) -> torch.Tensor:
            gaze = scene.gaze and scene.gaze[:, run]
            tokens, present = self.transformer(actions, candidates[:, run], scene.present, gaze)
            # The factor brings unit variance near the embeddings'.
            return (tokens * (0.25 * present[:, None, :, None])).flatten(2)

        return in_runs(encode, candidates.shape[1], actions.numel(), actions.device)


def three_layers(sizes: Sizes, encoded: int) -> Mlp:
    return Mlp(sizes, encoded, layers=3, activation=lambda width: nn.LeakyReLU())
