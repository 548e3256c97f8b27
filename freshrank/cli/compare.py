"""`freshrank compare`: what freshness buys on a log, and which model to run."""

import os
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

from freshrank.cli.flags import AsJson
from freshrank.cli.log_options import LogPaths, reads_logs, report_log
from freshrank.cli.output import note, plain, print_json
from freshrank.cli.settings_options import with_settings
from freshrank.config import Settings
from freshrank.events import FreshrankError
from freshrank.stream.logs.options import LogOptions

if TYPE_CHECKING:
    from freshrank.compare.results import Results
    from freshrank.compare.source import Source
    from freshrank.compare.tables import Table

_LINES = 10
_ARMS_HELP = "default, all, any ranker, batch, lag, or one with an interval, such as sim-hard@1d."


@with_settings("ranker", "seed")
@reads_logs
def compare(
    options: LogOptions,
    settings: Settings,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the report goes.")],
    logs: LogPaths = [],  # noqa: B006
    arms: Annotated[list[str] | None, typer.Option(metavar="A,B", help=_ARMS_HELP)] = None,
    seeds: Annotated[int, typer.Option(min=1, max=100, metavar="N", help="Runs of each arm.")] = 1,
    jobs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Seeds at a time; by default one for each core.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Use the first N events.")] = None,
    shop: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="In place of a log, N events of the simulated shop."),
    ] = None,
    protocol: Annotated[
        Literal["online", "eta-paper"],
        typer.Option(help="Stream the log, or split it as the ETA paper does."),
    ] = "online",
    as_json: AsJson = False,
) -> None:
    """Measure what freshness buys on a log, and which model to run."""
    if bool(logs) == bool(shop):
        raise FreshrankError("give a log, or --shop N for simulated events, but not both")
    from freshrank.compare.arms import choose_arms
    from freshrank.compare.experiment import Experiment
    from freshrank.compare.report import write_report

    # A bad name or folder is reported now, not after the long run.
    wanted = [name for names in arms or () for name in names.replace(",", " ").split()]
    choose_arms(wanted, settings, 0, protocol != "online")
    out.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=out).close()

    with tempfile.TemporaryDirectory(prefix="freshrank-compare-") as scratch:
        source = _prepare(logs, options, shop, limit, Path(scratch, "records"))
        experiment = Experiment(source, settings, wanted, protocol)
        note(f"Arms: {', '.join(arm.name for arm in experiment.arms)}")
        with _progress() as tell:
            runs = experiment.measure(seeds, jobs or _cores(), tell)
    results = experiment.results(runs)
    write_report(results, out)
    if as_json:
        print_json(results)
    else:
        _print(results)
    note(f"Wrote {out / 'report.html'}, with results.json, chart.svg and table.md")


def _prepare(
    logs: list[str], options: LogOptions, shop: int | None, limit: int | None, path: Path
) -> "Source":
    from freshrank.compare.shop import Shop, simulate
    from freshrank.compare.source import log_parts, prepare
    from freshrank.stream.logs.reader import open_log

    if shop:
        return prepare(simulate(Shop(events=shop)), path, "shop", True, limit)
    note("Reading the log")
    with open_log(logs, options) as log:
        report_log(log.summary)
        name = plain(Path(logs[0]).name or logs[0]) + f" and {len(logs) - 1} more" * (len(logs) > 1)
        return prepare(log_parts(log), path, name, limit=limit)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _progress() -> Iterator[Callable[[float], None]]:
    """A terminal gets a bar, and anything else a line for each tenth."""
    console = Console(stderr=True)
    columns = "Comparing", BarColumn(), TaskProgressColumn(), TimeRemainingColumn(elapsed_when_finished=True)
    bar = Progress(*columns, console=console, disable=not console.is_interactive, redirect_stdout=False)
    task, start, printed = bar.add_task("", total=1), (time.monotonic(), 0.0), 0

    def tell(share: float) -> None:
        nonlocal start, printed
        bar.update(task, completed=share)
        if share < 0.02:  # loading and compiling say nothing of the pace
            start = time.monotonic(), share
        elif bar.disable and printed < int(share * _LINES) < _LINES:
            printed = int(share * _LINES)
            left = (time.monotonic() - start[0]) / (share - start[1]) * (1 - share)
            note(f"Comparing: {share:.0%}, about {left // 60:.0f}:{int(left % 60):02} left")

    note("Comparing; the first time, this starts by compiling kernels for about a minute")
    with bar:
        yield tell
        tell(1)


def _print(results: "Results") -> None:
    from freshrank.compare.tables import main_table, matcher_table, scope

    print(f"{results.title}: {scope(results)}\n")
    _print_table(main_table(results))
    if results.matchers:
        _print_table(matcher_table(results))
    for text in [f"{one.question} {one.answer}" for one in results.conclusion] + results.notes:
        print(textwrap.fill(text, 110, subsequent_indent="  ", break_on_hyphens=False))


def _print_table(table: "Table") -> None:
    lines = [table.header, *([cell.text for cell in row] for row in table.rows)]
    full = [line for line in lines if len(line) == len(table.header)]
    first, *widths = (max(map(len, column)) for column in zip(*full, strict=True))
    first = max(first, *(len(line[0]) for line in lines))
    for name, *cells in lines:
        print("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]))
    print()
