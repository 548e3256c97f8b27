"""Times `Engine.rank` with `eta`, whole: from a user id and item ids to the sorted answer."""

import argparse
import json
import sys
import tempfile
from collections import Counter
from itertools import cycle
from random import Random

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
from freshrank import Engine
from freshrank.compare.shop import Shop, simulate
from freshrank.events import CLICK, SKIP, Event, Item

ACTIONS = LONG_HISTORY + SHORT_HISTORY
TRIALS = 5  # the peer is judged by the best of its trials too, which on a busy host is also its quietest


def simulated_log() -> tuple[list[Item], list[Event], str]:
    """A catalog, events, and the user to rank for, whose history is `ACTIONS` clicks.

    Clicks alone, so that the history is full whichever actions the model chooses to read.
    """
    records = [record for part in simulate(Shop(users=3, items=CATALOG, events=12_000)) for record in part]
    events = [record for record in records if isinstance(record, Event) and record.action in (CLICK, SKIP)]
    ((user, _),) = Counter(event.user for event in events if event.action == CLICK).most_common(1)
    history = [event for event in events if event.user == user and event.action == CLICK][-ACTIONS:]
    if len(history) < ACTIONS:
        sys.exit("the simulated history is too short")
    events = sorted(history + [event for event in events if event.user != user], key=lambda e: e.time)
    return [record for record in records if isinstance(record, Item)], events, user


def measure(seconds: float) -> dict[str, object]:
    items, events, user = simulated_log()
    random, ids = Random(0), [item.item for item in items]
    # The candidates change from call to call, so nothing can be answered from the call before.
    requests = cycle([random.sample(ids, CANDIDATES) for _ in range(64)])
    sizes = {"dim": DIM, "short_history": SHORT_HISTORY, "long_history": LONG_HISTORY, "top_k": TOP_K}
    now = events[-1].time + 1
    with (
        tempfile.TemporaryDirectory() as folder,
        Engine(folder, ranker="eta", threads=THREADS, **sizes) as engine,
    ):
        engine.put_items(items)
        engine.ingest(events)
        answer = engine.rank(user, next(requests), time=now)
        distinct_scores = len({entry.score for entry in answer.items})
        if len(answer.items) != CANDIDATES or distinct_scores < CANDIDATES // 2:
            sys.exit("the model did not score every candidate")
        trials = [
            median_ms(lambda: engine.rank(user, next(requests), time=now), seconds) for _ in range(TRIALS)
        ]
    result = {"name": "freshrank eta", "actions": ACTIONS, "setting": "Engine.rank"}
    return result | {"ms": min(trials), "trials": trials}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5)
    print(json.dumps(measure(parser.parse_args().seconds)))


if __name__ == "__main__":
    main()
