"""`Engine.rank`, whole: from a user id and item ids to the sorted answer."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import cycle
from typing import Any

import torch

from benchmarks.bench import Bench
from benchmarks.lines import Line
from benchmarks.trials import Work
from benchmarks.workload import CANDIDATES, DIM, LONG_HISTORY, SHORT_HISTORY, TOP_K, TRANSACT_HISTORY
from benchmarks.world import World, stocked_engine
from freshrank import Engine
from freshrank.config import MAX_HISTORY
from freshrank.models.interaction import ID_FIELDS, NUMBERS

LONG_HISTORY_PEERS = ["fuxictr SIM", "fuxictr ETA", "fuxictr SDIM", "fuxictr TWIN"]
_USERS = 4


def eta(bench: Bench) -> Iterator[Line]:
    with _engine(bench, "eta", long=LONG_HISTORY) as engine:
        yield _against_peers(bench, engine, LONG_HISTORY_PEERS, LONG_HISTORY, 15)


def eta_long(bench: Bench) -> Iterator[Line]:
    actions = bench.scale.of(MAX_HISTORY)
    long = actions - SHORT_HISTORY
    with _engine(bench, "eta", long=long) as ours, _engine(bench, "full-attention", long=long) as theirs:
        work = f"rank, eta: {CANDIDATES:,} candidates, {actions:,} actions"
        yield bench.compare(work, _ranking(bench, ours), _ranking(bench, theirs), 3)


def transact(bench: Bench) -> Iterator[Line]:
    """The target is at one layer, which is the default of both. The paper's depth is shown beside it."""
    peers = ["fuxictr TransAct"]
    for layers, columns, counts, target in (1, 2, (200, CANDIDATES), 3), (2, 10, (200,), None):
        sizes = {"transact_layers": layers, "transact_columns": columns}
        with _engine(bench, "transact", TRANSACT_HISTORY, **sizes) as engine:
            for count in map(bench.scale.of, counts):
                line = _against_peers(
                    bench, engine, peers, TRANSACT_HISTORY, target, count, layers=layers, columns=columns
                )
                line.work += f", depth {layers}"
                yield line


def din(bench: Bench) -> Iterator[Line]:
    with _engine(bench, "din") as engine:
        yield _against_peers(bench, engine, ["fuxictr DIN", "torch-rechub DIN"], SHORT_HISTORY, 2)


def bst(bench: Bench) -> Iterator[Line]:
    with _engine(bench, "bst") as engine:
        yield _against_peers(bench, engine, ["torch-rechub BST"], SHORT_HISTORY, 2)


def autoint(bench: Bench) -> Iterator[Line]:
    with _engine(bench, "autoint") as engine:
        fields = len(ID_FIELDS) + -(-NUMBERS // engine.settings.numbers_per_field)
        peers = ["torch-rechub AutoInt"]
        yield _against_peers(bench, engine, peers, SHORT_HISTORY, 2, fields=fields)
        line = _against_peers(bench, engine, peers, SHORT_HISTORY, None, side=_forward, fields=fields)
        line.work += ", the forward pass alone"
        yield line


def _engine(
    bench: Bench, ranker: str, short: int = SHORT_HISTORY, long: int = 0, **more: Any
) -> AbstractContextManager[Engine]:
    sizes = {"dim": DIM, "short_history": short, "long_history": long, "top_k": TOP_K}
    # Users enough that the events which are trained on overfill no history.
    users = max(_USERS, -(-bench.scale.trained // (short + long)))
    world = World(bench.scale.small, users)
    return stocked_engine(world, bench.scale, short + long, ranker=ranker, **sizes, **more)


def _ranking(bench: Bench, engine: Engine, count: int = CANDIDATES) -> Work:
    """The user and the candidates change from call to call, so nothing is answered from the call before."""
    world, settings = World(bench.scale.small, _USERS), engine.settings
    requests = [(f"u{n % _USERS}", world.candidates(count)) for n in range(64)]
    if len(engine.history("u0")) < settings.short_history + settings.long_history:
        raise RuntimeError("the history is not full")
    if len({entry.score for entry in engine.rank(*requests[0]).items}) < count // 2:
        raise RuntimeError("the model did not score every candidate")
    return Work(f"our {settings.ranker}", lambda request: engine.rank(*request), cycle(requests))


def _forward(bench: Bench, engine: Engine, count: int) -> Work:
    """The peer's job: the model on prebuilt inputs. They are those of one call of `Engine.rank`."""
    ranker, calls = engine._embedded.worker.recommender.model.ranker, []
    with ranker.register_forward_pre_hook(lambda _, inputs: calls.append(inputs)):
        engine.rank("u0", World(bench.scale.small, _USERS).candidates(count))
    return Work("ours", torch.inference_mode()(lambda _: ranker(*calls[0], with_actions=False)))


def _against_peers(
    bench: Bench,
    engine: Engine,
    models: list[str],
    actions: int,
    target: float | None,
    count: int | None = None,
    side: Callable[[Bench, Engine, int], Work] = _ranking,
    **sizes: int,
) -> Line:
    count = count or bench.scale.of(CANDIDATES)
    job = {"task": "rank", "items": bench.scale.small, "actions": actions, "candidates": count}
    with bench.peer(models=models, **job, **sizes) as peer:
        work = f"rank, {engine.settings.ranker}: {count:,} candidates, {actions:,} actions"
        return bench.compare(work, side(bench, engine, count), peer, target)
