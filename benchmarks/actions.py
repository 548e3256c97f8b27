"""Shows on a log with several actions that each head learns, and that `action_weights` steers the order.

    python -m benchmarks.actions log.csv.gz --items videos.csv.gz --users users.csv.gz --context tab

The last tenth of the log is held out. Each of its showings is scored before it is learned. The
recommendations are those at its start, judged by how often each item drew each action within it.
"""

import tempfile
from collections import Counter, defaultdict
from itertools import chain, groupby
from pathlib import Path

import numpy as np
import torch
import typer

from freshrank import Engine
from freshrank.cli.log_options import LogPaths, reads_logs
from freshrank.config import load_settings
from freshrank.events import HIDE, SKIP, Event
from freshrank.learner.metrics import auc
from freshrank.models.ranker import Logits
from freshrank.serving.answers import Question
from freshrank.state.ids import action_code
from freshrank.stream.embedded import Embedded
from freshrank.stream.logs.reader import LogOptions, open_log

USERS_ASKED, AT_ONCE = 1000, 100
Showing = list[Event]


@reads_logs
def main(logs: LogPaths, options: LogOptions, action: str = "like") -> None:
    with open_log(logs, options) as log, tempfile.TemporaryDirectory() as folder:
        events = chain.from_iterable(log.events())
        showings = [list(same) for _, same in groupby(events, lambda e: (e.user, e.item, e.time))]
        past, held_out = showings[: -(len(showings) // 10)], showings[-(len(showings) // 10) :]
        with Engine(folder) as engine:
            engine.put_items(chain.from_iterable(log.items()))
            engine.put_users(chain.from_iterable(log.profiles()))
            engine.ingest(chain.from_iterable(past))
        print(f"| `action_weights` | {action} rate of the top 10 | {HIDE} rate of the top 10 |")
        for weights in {}, {HIDE: -1000}, {action: 1000}:
            rates = recommended_rates(folder, weights, held_out, (action, HIDE))
            print(f"| `{weights}` |", " | ".join(f"{rate:.3%}" for rate in rates), "|")
        print("\n| head | positives | AUC | predicted / observed |")
        for name, (labels, chances) in head_scores(Path(folder), held_out).items():
            if labels.any():
                ratio = chances.sum() / labels.sum()
                print(f"| {name} | {labels.sum()} | {auc(labels, chances):.3f} | {ratio:.2f} |")


def recommended_rates(
    folder: str, weights: dict[str, float], held_out: list[Showing], actions: tuple[str, ...]
) -> list[float]:
    shown = Counter(showing[0].item for showing in held_out)
    drew = Counter((event.item, event.action) for showing in held_out for event in showing)
    askers = list({showing[0].user: showing[0] for showing in held_out}.values())[:USERS_ASKED]
    with Engine(folder, action_weights=weights, exploration=0) as engine:
        answers = [engine.recommend(e.user, time=held_out[0][0].time, context=e.context) for e in askers]
    items = [entry.item for answer in answers for entry in answer.items]
    return [
        sum(drew[item, action] for item in items) / sum(shown[item] for item in items) for action in actions
    ]


def head_scores(folder: Path, held_out: list[Showing]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each action's labels and predicted probabilities. `rank` hides the heads, so a hook reads them."""
    names = sorted({event.action for showing in held_out for event in showing} - {SKIP})
    embedded, found = Embedded(folder, load_settings()), defaultdict(list)
    model = embedded.worker.recommender.model

    def read_heads(_: torch.nn.Module, __: object, logits: Logits) -> None:
        rows = model.actions.find(np.array([action_code(name) for name in names]))
        for name, chance in zip(names, logits.actions[0, 0, rows].exp().tolist(), strict=True):
            found[name].append(chance)

    model.ranker.register_forward_pre_hook(lambda _, inputs, __: (inputs, {}), with_kwargs=True)  # all heads
    model.ranker.register_forward_hook(read_heads)
    for start in range(0, len(held_out), AT_ONCE):
        for first, *_ in held_out[start : start + AT_ONCE]:
            asked = Question("rank", first.user, items=[first.item], time=first.time, context=first.context)
            embedded.worker.answer(asked)
        embedded.append(list(chain.from_iterable(held_out[start : start + AT_ONCE])), [])
    embedded.close()
    done = [{event.action for event in showing} for showing in held_out]
    return {name: (np.array([name in actions for actions in done]), np.array(found[name])) for name in names}


if __name__ == "__main__":
    typer.run(main)
