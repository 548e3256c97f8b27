"""Every ranker by name: its history encoders and its interaction network."""

from collections.abc import Callable
from typing import NamedTuple

from freshrank.models.autoint import AutoInt
from freshrank.models.baselines import DeepFm, Lr, Pnn, WideDeep
from freshrank.models.bst import Bst, three_layers
from freshrank.models.din import LocalActivation, LongMean, ShortMean, din_layers
from freshrank.models.encoders import (
    Encoder,
    FullAttention,
    HammingAttention,
    HardSimAttention,
    ProductAttention,
    ShortAttention,
    SoftSimAttention,
    StaleHammingAttention,
)
from freshrank.models.interaction import Dcn, Interaction, Mlp
from freshrank.models.rat import Rat
from freshrank.models.sizes import Sizes
from freshrank.models.transact import TransAct
from freshrank.models.ubr import Bm25Attention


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
    "eta-stale": Recipe(
        (ShortAttention, StaleHammingAttention), Mlp, "ETA with the fingerprints of the last build"
    ),
    "eta-dot": Recipe((ShortAttention, ProductAttention), Mlp, "Attention over a search by inner product"),
    "full-attention": Recipe((ShortAttention, FullAttention), Mlp, "Attention over the whole long history"),
    "sim-hard": Recipe(
        (ShortAttention, HardSimAttention), Mlp, "Attention over indexed actions of the same category"
    ),
    "sim-soft": Recipe(
        (ShortAttention, SoftSimAttention), Mlp, "Attention over a search by frozen embeddings"
    ),
    "eta-short": Recipe((ShortAttention,), Mlp, "ETA with no long history"),
    "ubr": Recipe((ShortAttention, Bm25Attention), Mlp, "Attention over a BM25 search with a learned query"),
    "avg-pool": Recipe((ShortMean,), Mlp, "The mean of the short history"),
    "din": Recipe((LocalActivation,), din_layers, "An MLP weighs each recent action against the candidate"),
    "din-long": Recipe((LocalActivation, LongMean), din_layers, "DIN and the mean of the long history"),
    "adin": Recipe((LocalActivation, ShortAttention), din_layers, "DIN together with softmax attention"),
    "bst": Recipe((Bst,), three_layers, "A Transformer over recent actions and the candidate"),
    "autoint": Recipe((), AutoInt, "Self-attention between fields"),
    "rat": Recipe((), Rat, "A Transformer over similar earlier examples and their labels"),
    "lr": Recipe((), Lr, "Logistic regression"),
    "wide-deep": Recipe((), WideDeep, "Logistic regression beside dense layers"),
    "deepfm": Recipe((), DeepFm, "A factorization machine beside dense layers"),
    "pnn": Recipe((), Pnn, "Inner products of fields into dense layers"),
}
