"""The peers' models at our sizes. Where the two cannot be equal, the peer has the lighter job.

Each makes a `batch` of histories [rows, actions] and candidates [rows, 1], and scores it in `forward`.
"""

from typing import Any

import torch
from fuxictr.features import FeatureMap
from model_zoo import LongCTR
from torch import nn
from torch_rechub.basic.features import SequenceFeature, SparseFeature
from torch_rechub.models import matching, ranking

from benchmarks.workload import CACHE, DIM, SHORT_HISTORY, TOP_K

Job = dict[str, Any]
Columns = dict[str, torch.Tensor]
_TOWER, _FEED_FORWARD, _DIN_UNITS, _HEADS, _FEW = [64], 32, [36], 2, 8


class Fuxictr(nn.Module):
    def __init__(self, name: str, job: Job, optimizer: str) -> None:
        super().__init__()
        features = FeatureMap("benchmark", str(CACHE))
        features.default_emb_dim, features.labels = DIM, ["label"]
        column = {"type": "categorical", "source": "item"}
        features.features["item"] = column | {"vocab_size": job["items"]}
        options: Job = {"dnn_hidden_units": _TOWER}
        if name == "TransAct":
            # A token is an action ‖ the candidate, so this makes it as wide as ours, 3 × DIM.
            features.features["action"] = column | {"vocab_size": _FEW, "embedding_dim": DIM // 2}
            options = {"transformer_layers": job["layers"], "first_k_cols": job["columns"]}
            options |= {"dim_feedforward": _FEED_FORWARD, "dcn_cross_layers": 1, "dcn_hidden_units": _TOWER}
        elif name == "DIN":
            options |= {"attention_hidden_units": _DIN_UNITS}
        else:
            options |= {"attention_dim": DIM, "short_seq_len": SHORT_HISTORY, "topk": TOP_K}
        options |= {"optimizer": optimizer, "loss": "binary_crossentropy", "metrics": [], "verbose": 0}
        self.inner = getattr(LongCTR, name)(features, embedding_dim=DIM, model_root=str(CACHE), **options)
        self.inner._batch_index, self.inner._max_gradient_norm = 0, 10.0  # as its `fit` sets them

    def batch(self, history: torch.Tensor, candidates: torch.Tensor) -> tuple[Columns, Columns, torch.Tensor]:
        items = torch.cat([history, candidates], 1).flatten()
        columns = {
            name: items if name == "item" else items % _FEW for name in self.inner.feature_map.features
        }
        return {"label": candidates % 2}, columns, torch.ones(history.shape)

    def forward(self, batch: tuple[Columns, Columns, torch.Tensor]) -> torch.Tensor:
        """The click probability alone, so that a compiler can drop what only training needs."""
        return self.inner.forward(batch)["y_pred"]

    def step(self, batch: tuple[Columns, Columns, torch.Tensor]) -> torch.Tensor:
        return self.inner.train_step(batch)


class Rechub(nn.Module):
    def __init__(self, name: str, job: Job) -> None:
        super().__init__()
        self.others = [f"field{n}" for n in range(job.get("fields", 2) - 1)]
        others = [SparseFeature(field, _FEW, DIM) for field in self.others]
        item, history = [SparseFeature("item", job["items"], DIM)], [_sequence("history", "item", DIM)]
        if name == "DIN":
            self.inner = ranking.DIN(others, history, item, {"dims": _TOWER}, {"dims": _DIN_UNITS})
        elif name == "BST":
            item.append(SparseFeature("action", _FEW, DIM))
            history.append(_sequence("actions", "action", DIM))
            self.inner = ranking.BST(
                others, history, item, {"dims": _TOWER}, _HEADS, 0, 1, job["actions"] + 1
            )
            # It has no option for this width, and torch's default of 2,048 would be 64 times ours.
            (layer,) = self.inner.transformer_layers.layers
            layer.linear1, layer.linear2 = (
                nn.Linear(2 * DIM, _FEED_FORWARD),
                nn.Linear(_FEED_FORWARD, 2 * DIM),
            )
        else:
            self.inner = ranking.AutoInt(item + others, [], num_layers=1, num_heads=_HEADS)

    def batch(self, history: torch.Tensor, candidates: torch.Tensor) -> Columns:
        item, history = candidates[:, 0].contiguous(), history.contiguous()
        few = dict.fromkeys([*self.others, "action"], item % _FEW)
        return few | {"item": item, "history": history, "actions": 1 + history % (_FEW - 1)}

    def forward(self, batch: Columns) -> torch.Tensor:
        return self.inner(batch)


class Mind(nn.Module):
    """`step` is that of the library's `MatchTrainer` in list-wise mode, without its progress bar."""

    NAME = "torch-rechub MIND"

    def __init__(self, job: Job, optimizer: str, sparse: bool) -> None:
        super().__init__()
        self.items, self.negatives, dim = job["items"], job["negatives"], job["dim"]
        item = SparseFeature(
            "item",
            self.items,
            dim,
            initializer=lambda *size, **more: nn.Embedding(*size, sparse=sparse, **more),
        )
        history, negatives = _sequence("history", "item", dim), _sequence("negatives", "item", dim)
        user = SparseFeature("user", _FEW, dim)
        self.inner = matching.MIND(
            [user], [history], [item], [negatives], job["actions"], interest_num=job["interests"]
        )
        self.optimizer = getattr(torch.optim, optimizer)(self.inner.parameters(), lr=1e-3)

    def batch(self, history: torch.Tensor, candidates: torch.Tensor) -> Columns:
        item = candidates[:, 0].contiguous()
        # The same for every row, as ours are, which spares the peer's cache.
        negatives = torch.randint(1, self.items, (1, self.negatives)).repeat(len(item), 1)
        return {"user": item % _FEW, "item": item, "history": history.contiguous(), "negatives": negatives}

    def step(self, batch: Columns) -> torch.Tensor:
        loss = nn.functional.cross_entropy(self.inner(batch), torch.zeros_like(batch["item"]))
        self.inner.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss


def model_for(name: str, job: Job, optimizer: str = "SGD", sparse: bool = False) -> Fuxictr | Rechub | Mind:
    if name == Mind.NAME:
        return Mind(job, optimizer, sparse)
    library, model = name.split()
    return Fuxictr(model, job, optimizer) if library == "fuxictr" else Rechub(model, job)


def _sequence(name: str, table: str, dim: int) -> SequenceFeature:
    return SequenceFeature(name, 1, dim, pooling="concat", shared_with=table)
