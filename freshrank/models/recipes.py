"""Every ranker by name: its history encoders and its interaction network."""

from collections.abc import Callable
from typing import NamedTuple

from freshrank.models.encoders import Encoder, HammingAttention, ShortAttention
from freshrank.models.interaction import Dcn, Interaction, Mlp
from freshrank.models.sizes import Sizes
from freshrank.models.transact import TransAct


class Recipe(NamedTuple):
    encoders: tuple[Callable[[Sizes], Encoder], ...]
    interaction: Callable[[Sizes, int], Interaction]
    description: str


RANKERS = {
    "eta-transact": Recipe(
        (TransAct, HammingAttention), Dcn, "TransAct for recent actions, ETA for the rest"
    ),
    "transact": Recipe((TransAct,), Dcn, "A Transformer over recent actions joined with the candidate"),
    "eta": Recipe((ShortAttention, HammingAttention), Mlp, "Attention over a search by fingerprints"),
    "eta-short": Recipe((ShortAttention,), Mlp, "ETA with no long history"),
}
