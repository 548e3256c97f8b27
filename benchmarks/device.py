"""Checks a GPU against the CPU, and times both, on made-up inputs. It needs only torch, numpy and numba.

    PYTHONPATH=. python benchmarks/device.py [--models eta mind] [--threads 4]

It exits with 1 if the two disagree.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from freshrank.models.inputs import Candidates, Requests
from freshrank.models.mind import Mind
from freshrank.models.numbers import CANDIDATE_NUMBERS, REQUEST_NUMBERS
from freshrank.models.ranker import RANKERS, Ranker
from freshrank.models.sizes import Sizes
from freshrank.state.table import Table

SIZES = Sizes(
    ranker="eta", dim=32, short_history=48, long_history=1024, top_k=48, bits=64, attention_heads=2,
    transact_layers=2, transact_columns=10, transact_fusion="concatenate", transact_pooling="max",
    time_embeddings=True, activation="dice", blocks=1, numbers_per_field=16, neighbours=3, pool_size=4096,
    hidden=64, matcher="mind", matcher_dim=64, matcher_history=50, matcher_bits=128, interests=4,
    interest_power=None,
)  # fmt: skip
ROWS = {"items": 100_000, "users": 10_000, "tokens": 1000, "actions": 4}
TOLERANCE = 1e-3
Inputs = tuple[Requests, Candidates]


def inputs(count: int, each: int) -> Inputs:
    random, actions = np.random.default_rng(count), SIZES.short_history + SIZES.long_history

    def rows(space: str, *shape: int) -> np.ndarray:
        return random.integers(1, ROWS[space], (count, *shape), np.int32)

    lengths = np.int32([actions, *random.integers(0, actions, count - 1)])
    ages, yes = random.random((count, actions), np.float32).cumsum(1) * 600, np.ones((count, actions), bool)
    history = rows("items", actions), rows("actions", actions), ages, yes, yes
    numbers = random.standard_normal((count, each, CANDIDATE_NUMBERS), np.float32)
    shared = random.standard_normal((count, REQUEST_NUMBERS), np.float32)
    candidates = Candidates(rows("items", each), rows("tokens", each, 4), numbers, shared)
    return Requests(rows("users"), rows("tokens", 4), lengths, *history), candidates


def build(name: str, device: torch.device) -> Mind | Ranker:
    random = np.random.default_rng(0)
    network = Mind(SIZES, random) if name == "mind" else Ranker(replace(SIZES, ranker=name), random)
    for embedding in network.embeddings.values():
        if embedding.space in ROWS:
            embedding.start(np.arange(1, ROWS[embedding.space]), random)
    if isinstance(network, Ranker):
        catalog = Table(tokens=(np.int32, 4))
        catalog.load({"tokens": random.integers(1, ROWS["tokens"], (ROWS["items"], 4))})
        network.connect({}, catalog)
        if network.pool:
            network.pool.add(*inputs(512, 1), random.random(512) < 0.5, np.zeros(512))
    network.place(device)
    return network


@torch.inference_mode()
def score(network: Mind | Ranker, batch: Inputs) -> torch.Tensor:
    if isinstance(network, Mind):
        return network.affinity(network(batch[0]), batch[1].items)
    return network(*batch, with_actions=False).engaged


def loss(network: Mind | Ranker, batch: Inputs) -> torch.Tensor:
    requests, candidates = batch
    if isinstance(network, Mind):
        negatives, offsets = (
            np.arange(1, 769, dtype=np.int32),
            np.zeros((len(requests.users), 769), np.float32),
        )
        return network.loss(requests, candidates.items[:, 0], negatives, offsets)[1].sum()
    return sum((head.sigmoid().sum() for head in network(requests, candidates)), torch.zeros(()))


def disagreement(
    near: Mind | Ranker, far: Mind | Ranker, batch: Inputs, lessons: Inputs
) -> tuple[float, float]:
    """In a step's weights; and in scores, once `near` has loaded what `far` learned.

    Each is the 99th percentile, since rounding may tip a search or a maximum the other way.
    """
    for network in near, far:
        if not network.learn(loss(network, lessons), 0.001):
            return np.inf, np.inf
    steps = []
    for name, section in far.sections().items():
        own, other = near.sections()[name].dump(), section.dump()
        for key in own.keys() & {"train_moments", "vector"}:
            moved = section.touched() if key == "vector" else 0  # the first moment is the gradient, scaled
            if own[key][moved].size:
                steps.append(_difference(own[key][moved], other[key][moved]))
        near.sections()[name].load(other)
    return float(np.max(steps)), _difference(score(near, batch).numpy(), score(far, batch).numpy())


def _difference(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.quantile(np.abs(one - other) / np.maximum(1, np.abs(one)), 0.99))


def milliseconds(work: Callable[[], object], repeats: int) -> float:
    """Every result comes back to the host, so no work is left running when the clock stops."""
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[1:])


def compare(name: str, device: torch.device, options: argparse.Namespace) -> bool:
    pair = build(name, torch.device("cpu")), build(name, device)
    one, many = inputs(1, options.candidates), inputs(options.together, options.candidates)
    lessons = inputs(options.batch, 4)
    differences = disagreement(*pair, many, lessons)
    works = lambda n: score(n, one), lambda n: score(n, many), lambda n: n.learn(loss(n, lessons), 0.001)
    times = [[milliseconds(partial(work, network), options.repeats) for network in pair] for work in works]
    agree = all(difference < TOLERANCE for difference in differences)
    cells = [name, *(f"{d:.0e}" for d in differences), *(f"{cpu:.2f} / {gpu:.2f}" for cpu, gpu in times)]
    print("|", " | ".join([*cells, "yes" if agree else "NO"]), "|", flush=True)
    return agree


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", nargs="+", choices=[*RANKERS, "mind"], default=[*RANKERS, "mind"])
    parser.add_argument("--device", type=torch.device, default="cuda:0")
    for name, default in (
        ("threads", 1),
        ("candidates", 1000),
        ("together", 16),
        ("batch", 256),
        ("repeats", 7),
    ):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args(arguments)
    if options.device.type == "cuda" and not torch.cuda.is_available():
        parser.error(f"torch {torch.__version__} finds no GPU")
    torch.set_num_threads(options.threads)
    hardware = torch.cuda.get_device_name(options.device) if options.device.type == "cuda" else options.device
    print(f"torch {torch.__version__}; milliseconds on {options.threads} CPU threads / on {hardware}\n")
    columns = f"1 request | {options.together} requests | step of {options.batch}"
    print(f"| model | step differs by | scores differ by | {columns} | agree |\n|{' --- |' * 7}")
    agreed = [compare(name, options.device, options) for name in options.models]
    return int(not all(agreed))


if __name__ == "__main__":
    raise SystemExit(main())
