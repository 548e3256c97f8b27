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
    hidden: int
    matcher_dim: int
    matcher_history: int
    matcher_bits: int
    interests: int
