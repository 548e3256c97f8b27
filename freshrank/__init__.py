"""A self-hosted recommender that learns while it serves."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from freshrank.engine import Engine

__all__ = ["Engine"]


def __getattr__(name: str) -> Any:
    # Lazy, so that commands which need no model do not import torch.
    if name == "Engine":
        from freshrank.engine import Engine

        return Engine
    raise AttributeError(f"module 'freshrank' has no attribute {name!r}")
