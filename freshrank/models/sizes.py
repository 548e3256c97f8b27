"""The settings that shape a model, as a plain dataclass."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    """`Settings` describes each."""

    ranker: str
    dim: int
    short_history: int
    long_history: int
    top_k: int
    bits: int
    attention_heads: int
    transact_layers: int
    transact_columns: int
    transact_fusion: str
    transact_pooling: str
    time_embeddings: bool
    activation: str
    blocks: int
    numbers_per_field: int
    neighbours: int
    pool_size: int
    hidden: int
    matcher: str
    matcher_dim: int
    matcher_history: int
    matcher_bits: int
    interests: int
    interest_power: float | None
