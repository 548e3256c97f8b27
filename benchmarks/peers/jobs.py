"""A job is to rank or to train. These are the settings that a peer may do it with."""

from itertools import cycle, product
from typing import Any, NamedTuple

import torch

from benchmarks.peers.models import Mind, model_for
from benchmarks.trials import Work
from benchmarks.workload import BATCH, BATCHES

_CHUNKS = 5, 10, 20, 50, 100, 200, 500, 1000
_LARGEST_CHUNK = 110_000  # actions; beyond this a chunk only misses the cache
_OPTIMIZERS = "SGD", "Adagrad", "Adam"


class Setting(NamedTuple):
    model: str
    chunk: int = 0
    optimizer: str = ""
    sparse: bool = False
    compiled: bool = False

    def __str__(self) -> str:
        how = self.optimizer or f"chunks of {self.chunk}"
        return f"{self.model}, {how}" + ", sparse" * self.sparse + ", compiled" * self.compiled


def settings_for(job: dict[str, Any]) -> list[Setting]:
    if job["task"] == "rank":
        fits = [n for n in _CHUNKS if job["candidates"] % n == 0 and n * job["actions"] <= _LARGEST_CHUNK]
        return [Setting(model, chunk) for model, chunk in product(job["models"], fits)]
    dense = [Setting(model, optimizer=name) for model, name in product(job["models"], _OPTIMIZERS)]
    # fuxictr builds its own dense tables, and torch's Adam takes no sparse gradient.
    sparse = [one for one in dense if one.model == Mind.NAME and one.optimizer != "Adam"]
    return dense + [one._replace(sparse=True) for one in sparse]


def build(job: dict[str, Any], setting: Setting) -> Work:
    return (_ranking if job["task"] == "rank" else _training)(job, setting)


def _ranking(job: dict[str, Any], setting: Setting) -> Work:
    """The forward pass alone, on tensors that are built beforehand."""
    model = model_for(setting.model, job).eval()
    history = torch.randint(1, job["items"], (1, job["actions"])).expand(setting.chunk, -1)
    candidates = torch.randint(1, job["items"], (job["candidates"], 1))
    chunks = [model.batch(history, some) for some in candidates.split(setting.chunk)]
    score = torch.compile(model, dynamic=False) if setting.compiled else model

    def rank(_: None) -> torch.Tensor:
        return torch.cat([score(chunk) for chunk in chunks])

    scores = rank(None)
    if scores.numel() != len(candidates) or not scores.isfinite().all():
        raise RuntimeError(f"{setting} did not score every candidate")
    return Work(str(setting), rank)


def _training(job: dict[str, Any], setting: Setting) -> Work:
    model = model_for(setting.model, job, setting.optimizer, setting.sparse).train()
    rows = torch.randint(1, job["items"], (BATCHES, BATCH, job["actions"] + 1))
    batches = [model.batch(some[:, :-1], some[:, -1:]) for some in rows]
    if setting.compiled:
        model.inner.forward = torch.compile(model.inner.forward, dynamic=False)
    if not model.step(batches[0]).isfinite():
        raise RuntimeError(f"the loss of {setting} is not finite")
    return Work(str(setting), model.step, cycle(batches))
