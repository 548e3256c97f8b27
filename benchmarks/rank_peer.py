"""Times fuxictr's long-history models on one user's candidates. Runs in the peers' environment.

Where the two sides cannot be equal, the peer has the lighter job: an item is its id alone, the short
history is part of the long one, the tower is one small layer, and only `forward` is timed, on tensors
built beforehand. It then gets the fastest of several chunk sizes, with and without `torch.compile`.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from importlib.metadata import version

import torch
from fuxictr.features import FeatureMap
from model_zoo import LongCTR

from benchmarks.workload import (
    CANDIDATES,
    CATALOG,
    DIM,
    LONG_HISTORY,
    SHORT_HISTORY,
    THREADS,
    TOP_K,
    median_ms,
)

CHUNKS = (5, 10, 20, 50, 100)
TOWER = [64]
SEARCH = {"dnn_hidden_units": TOWER, "attention_dim": DIM, "short_seq_len": SHORT_HISTORY, "topk": TOP_K}
TRANSACT = {"transformer_layers": 2, "dim_feedforward": 32, "first_k_cols": 10}
# name → (actions read, options). TransAct reads only the latest 100 actions, as in its paper.
MODELS = {
    "SIM": (LONG_HISTORY, SEARCH),
    "ETA": (LONG_HISTORY, {**SEARCH, "hash_bits": 32}),
    "TransAct": (100, {**TRANSACT, "dcn_cross_layers": 1, "dcn_hidden_units": TOWER}),
}

Score = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


class Scorer(torch.nn.Module):
    """A model's click probability alone, so that a compiler can drop what only training needs."""

    def __init__(self, name: str, folder: str) -> None:
        super().__init__()
        features = FeatureMap("benchmark", folder)
        features.default_emb_dim = DIM
        features.features["item"] = {"type": "categorical", "source": "item", "vocab_size": CATALOG}
        training = {"optimizer": "adam", "loss": "binary_crossentropy", "metrics": [], "verbose": 0}
        model = getattr(LongCTR, name)
        self.model = model(features, embedding_dim=DIM, model_root=folder, **training, **MODELS[name][1])

    def forward(self, items: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """items: [candidates × (history + 1)], each history followed by its candidate."""
        return self.model.forward(({}, {"item": items}, mask))["y_pred"]


def rank(score: Score, chunks: list[tuple[torch.Tensor, torch.Tensor]]) -> torch.Tensor:
    return torch.cat([score(items, mask) for items, mask in chunks])


def measure(name: str, seconds: float, compiled: bool) -> dict[str, object]:
    actions = MODELS[name][0]
    with tempfile.TemporaryDirectory() as folder:
        scorer = Scorer(name, folder).eval()
    history = torch.randint(CATALOG, (1, actions)).expand(CANDIDATES, -1)
    rows = torch.cat([history, torch.randperm(CATALOG)[:CANDIDATES, None]], dim=1)
    calls, trials = {}, {}

    def trial(way: str, score: Score, size: int) -> float:
        chunks = [(part.flatten(), torch.ones(len(part), actions)) for part in rows.split(size)]
        setting = f"{way}, chunks of {size}"
        calls[setting] = partial(rank, score, chunks)
        trials[setting] = median_ms(calls[setting], seconds / 10)
        print(f"fuxictr {name}, {setting}: {trials[setting]:.1f} ms", file=sys.stderr)
        return trials[setting]

    with torch.inference_mode():
        sizes = sorted(CHUNKS, key=partial(trial, "eager", scorer))
        # Compiling is slow, so only the most promising sizes get it.
        for size in sizes[:2] if compiled else ():
            torch.compiler.reset()
            trial("compiled", torch.compile(scorer, dynamic=False), size)
        best = min(trials, key=trials.__getitem__)
        scores = calls[best]()
        if scores.shape != (CANDIDATES, 1) or not scores.isfinite().all():
            sys.exit(f"fuxictr's {name} did not score every candidate")
        milliseconds = min(trials[best], median_ms(calls[best], seconds))
    return {
        "name": f"fuxictr {version('fuxictr')} {name}",
        "actions": actions,
        "ms": milliseconds,
        "setting": best,
        "trials": trials,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["SIM"])
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile")
    arguments = parser.parse_args()
    torch.set_num_threads(THREADS)
    torch.manual_seed(0)
    with redirect_stdout(sys.stderr):
        results = {name: measure(name, arguments.seconds, not arguments.eager) for name in arguments.models}
    print(json.dumps(results))


if __name__ == "__main__":
    main()
