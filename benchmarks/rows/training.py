"""Training: a model's own step beside a peer's, and the learner's whole step with its delta."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import count, cycle, islice
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from benchmarks.bench import Bench
from benchmarks.lines import Line, as_rate
from benchmarks.trials import Work
from benchmarks.workload import (
    BATCH,
    BATCHES,
    DIM,
    LONG_HISTORY,
    SHORT_HISTORY,
    THREADS,
    TOP_K,
    TRANSACT_HISTORY,
)
from benchmarks.world import Fields, World
from freshrank.config import load_settings
from freshrank.learner.encoding import NO_LIMIT, Encoded, Encoder, Query
from freshrank.learner.intake import Arrival
from freshrank.learner.learner import Learner
from freshrank.learner.match_training import RecentItems, train_mind
from freshrank.learner.model import Model
from freshrank.learner.trainer import MIND_PACE
from freshrank.parsing import parse_event, parse_item
from freshrank.serving.worker import Worker
from freshrank.state.history import ACTION
from freshrank.state.ids import CLICK_CODE

_FEW_NEGATIVES = 20
_USERS, _ACTIONS = 1_000, 100  # in the row `delta`


def eta(bench: Bench) -> Iterator[Line]:
    sizes = {"short_history": SHORT_HISTORY, "long_history": LONG_HISTORY, "top_k": TOP_K}
    job = {"models": ["fuxictr ETA", "fuxictr SIM"], "actions": LONG_HISTORY}
    yield from _beside(bench, "eta", _ranker_step, [job], 10, ranker="eta", dim=DIM, **sizes)


def transact(bench: Bench) -> Iterator[Line]:
    sizes = {"short_history": TRANSACT_HISTORY, "transact_layers": 1, "transact_columns": 2}
    job = {"models": ["fuxictr TransAct"], "actions": TRANSACT_HISTORY, "layers": 1, "columns": 2}
    yield from _beside(bench, "transact", _ranker_step, [job], 3, ranker="transact", dim=DIM, **sizes)


def mind(bench: Bench) -> Iterator[Line]:
    """The peer cannot share negatives between rows, so it is also shown with far fewer than ours."""
    settings, recent = load_settings(), RecentItems()
    recent.add(np.ones(1, np.int32))
    drawn, *_ = recent.draw(np.ones(1, np.int32), 2, np.random.default_rng(0))
    sizes = {
        "actions": settings.matcher_history,
        "dim": settings.matcher_dim,
        "interests": settings.interests,
    }
    jobs = [{"models": ["torch-rechub MIND"], "negatives": n, **sizes} for n in (len(drawn), _FEW_NEGATIVES)]
    yield from _beside(bench, "MIND", _mind_step, jobs, 10)


def delta(bench: Bench) -> Iterator[Line]:
    scale, users = bench.scale, bench.scale.of(_USERS)
    with (
        _pipeline(bench, World(scale.large, users), _ACTIONS) as (large, _),
        _pipeline(bench, World(scale.small, users), _ACTIONS) as (small, _),
    ):
        work = f"a training step and a delta: {scale.large:,} items"
        yield bench.compare(work, large, small, 1.5, at_most=True, summary=mean)


def _beside(
    bench: Bench,
    name: str,
    stepper: Callable[[Model, int], Work],
    jobs: list[dict[str, Any]],
    target: float,
    **settings: Any,
) -> Iterator[Line]:
    """The target is for the first job."""
    actions = jobs[0]["actions"] + (SHORT_HISTORY if name == "eta" else 0)
    for items, wanted in (bench.scale.large, target), (bench.scale.small, 2):
        world = World(items, bench.scale.of(BATCH))
        with _pipeline(bench, world, actions, **settings) as (whole, model):
            beside = bench.alone(f"the whole learner, with {model.settings.ranker}", whole, mean)
            step = stepper(model, actions)
            for job in jobs:
                with bench.peer(task="train", items=items, **job) as peer:
                    line = bench.compare(f"train {name}: {items:,} items", step, peer, summary=mean)
                line.target = wanted if job is jobs[0] and line.ratio else None
                line.against += f", {job['negatives']} negatives" if "negatives" in job else ""
                yield as_rate(line, BATCH, "samples/s")
            yield as_rate(beside, BATCH, "events/s")


@contextmanager
def _pipeline(bench: Bench, world: World, actions: int, **given: Any) -> Iterator[tuple[Work, Model]]:
    """A batch of events through the learner, and its delta into a worker."""
    settings = load_settings(threads=THREADS, batch_size=BATCH, **given)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Learner(Path(folder), settings)) as learner,
        closing(Worker(Path(folder), settings)) as worker,
    ):

        def step(arrivals: list[Arrival]) -> None:
            learner.learn(arrivals)
            if (change := learner.publish()) and not worker.follow(change):
                raise RuntimeError("the worker did not take the delta")

        worker.load(learner.snapshots.read(learner.model.version))
        items = map(parse_item, world.items())
        while some := list(islice(items, 10_000)):
            learner.put_items(some)
        for events in world.past(bench.scale.trained, actions):
            for start in range(0, len(events), BATCH):
                step(_arrivals(events[start : start + BATCH]))
        batches = (_arrivals(world.events(BATCH)) for _ in count())
        yield Work(f"the same at {world.size:,} items", step, batches), learner.model
        if learner.status()["weights_held"]:
            raise RuntimeError("the guard held the weights back, so the deltas were too small")


def _arrivals(events: list[Fields]) -> list[Arrival]:
    now = time.time()
    return [(parse_event(event, now), now) for event in events]


def _batches(model: Model, actions: int) -> Iterator[tuple[Encoded, np.ndarray]]:
    """Full histories and an item for each, all drawn evenly from the catalog, as the peer's are."""
    random, encoder = np.random.default_rng(0), Encoder(model)
    for _ in range(BATCHES):
        histories = np.zeros((BATCH, actions), ACTION)
        histories["item"], histories["action"] = (
            random.choice(model.items.keys[1:], histories.shape),
            CLICK_CODE,
        )
        histories["time"] = histories["serial"] = np.arange(actions)
        queries = [Query(user, one, NO_LIMIT, actions, actions, 0, []) for user, one in enumerate(histories)]
        yield encoder.requests(queries), random.integers(1, model.items.size, BATCH, np.int32)


def _ranker_step(model: Model, actions: int) -> Work:
    ranker, encoder = model.ranker, Encoder(model)
    batches = [
        (encoded.requests, encoder.candidates(encoded, rows[:, None])[0], torch.from_numpy(rows % 2).float())
        for encoded, rows in _batches(model, actions)
    ]

    def step(batch: tuple) -> None:
        requests, candidates, labels = batch
        logits = ranker(requests, candidates, with_actions=False).engaged[:, 0]
        loss = binary_cross_entropy_with_logits(logits, labels, reduction="sum")
        if not ranker.learn(loss, model.settings.learning_rate):
            raise RuntimeError("the step was not finite, and so was not taken")
        ranker.items.fingerprints()

    return Work("ours", step, cycle(batches))


def _mind_step(model: Model, actions: int) -> Work:
    learn = mind_learner(model)

    def step(batch: tuple[Encoded, np.ndarray]) -> None:
        learn(batch[0].requests, batch[1])
        model.matcher.items.fingerprints()

    return Work("ours", step, cycle(list(_batches(model, actions))))


def mind_learner(model: Model) -> Callable[[Any, np.ndarray], None]:
    """What the learner does to MIND with a batch of requests and the rows that they picked."""
    recent, random = RecentItems(), np.random.default_rng(0)

    def learn(requests: Any, picks: np.ndarray) -> None:
        _, loss = train_mind(model, recent, requests, picks, np.ones(len(picks), np.float32), random)
        if not model.matcher.learn(loss, MIND_PACE * model.settings.learning_rate):
            raise RuntimeError("the step was not finite, and so was not taken")
        recent.add(picks)

    return learn
