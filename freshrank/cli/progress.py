"""Shows learning as it goes, and lets a signal stop it between two batches."""

import signal
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from freshrank.cli.output import note, shown

_LINES = 10
_REPORT_SECONDS = 5
_METRICS = {
    "auc": "Progressive AUC",
    "recent_auc": "Recent AUC",
    "user_auc": "Per-user AUC",
    "log_loss": "Log loss",
    "calibration": "Calibration",
    "recall": "Recall@50",
}


class Reporter:
    """Prints a line of progress if it is news, and not too soon after the last."""

    def __init__(self) -> None:
        self._line, self._at = "", -float(_REPORT_SECONDS)

    def __call__(self, line: str) -> None:
        if line != self._line and time.monotonic() - self._at >= _REPORT_SECONDS:
            note(line)
            self._line, self._at = line, time.monotonic()


def metric_facts(status: Mapping[str, Any]) -> dict[str, object]:
    return {label: status[name] for name, label in _METRICS.items()}


@contextmanager
def learning(total: int, status: Callable[[], Mapping[str, Any]]) -> Iterator[Callable[[int], None]]:
    """Yields what to call after each batch, with its number of events.

    A terminal gets a bar, and anything else a line for each tenth. The first SIGINT or SIGTERM takes
    effect in that call, where the engine can still checkpoint; a second does not wait.
    """
    console, done = Console(stderr=True), 0
    columns = "Learning", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True)
    bar = Progress(
        *columns,
        TextColumn("{task.description}"),
        console=console,
        disable=not console.is_interactive,
        redirect_stdout=False,
    )
    task = bar.add_task("", total=total)

    def advance(events: int) -> None:
        nonlocal done
        done += events
        auc = f"AUC {shown(status()['auc'])}"
        bar.update(task, completed=done, description=auc)
        if bar.disable and done * _LINES // total > (done - events) * _LINES // total:
            note(f"Learning: {done:,} of {total:,} events, progressive {auc}")
        if caught:
            note(f"Stopped after {done:,} of {total:,} events; the same command goes on from here")
            raise typer.Exit(128 + caught[0])

    note("Learning; the first time, this starts by compiling kernels for about a minute")
    with _held_signals() as caught, bar:
        yield advance
        advance(0)


@contextmanager
def _held_signals() -> Iterator[list[int]]:
    caught: list[int] = []

    def hold(number: int, _: object) -> None:
        if caught:
            raise KeyboardInterrupt
        caught.append(number)

    before = {number: signal.signal(number, hold) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
