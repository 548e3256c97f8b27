"""`freshrank replay`: writes log files into Kafka."""

import time
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from freshrank.cli.flags import AsJson
from freshrank.cli.log_options import LogPaths, reads_logs, report_log
from freshrank.cli.output import note, print_facts, print_json
from freshrank.cli.progress import Reporter
from freshrank.cli.settings_options import with_settings
from freshrank.config import Settings
from freshrank.events import FreshrankError
from freshrank.stream.logs.options import LogOptions


@with_settings("brokers", "topic_prefix", "partitions", hide_rest=True)
@reads_logs
def replay(
    logs: LogPaths,
    options: LogOptions,
    settings: Settings,
    speed: Annotated[
        float | None,
        typer.Option(
            "--speed", metavar="X", help="Seconds of the log to send each second; else all at once."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write log files into Kafka in time order. Replaying again counts each event once."""
    if speed is not None and not speed > 0:
        raise FreshrankError("--speed must be above 0; leave it out to send everything at once")
    from freshrank.stream.kafka.cluster import Cluster
    from freshrank.stream.kafka.replay import replay as send
    from freshrank.stream.logs.reader import open_log

    cluster, console, report = Cluster(settings), Console(stderr=True), Reporter()
    note("Reading the log")
    with open_log(logs, options) as log:
        summary, start = log.summary, time.monotonic()
        report_log(summary)
        with Progress(console=console, disable=not console.is_interactive, redirect_stdout=False) as bar:
            task = bar.add_task("Replaying", total=summary.events)

            def advance(events: int) -> None:
                bar.advance(task, events)
                if bar.disable:
                    report(f"Replaying: {bar.tasks[0].completed:,.0f} of {summary.events:,} events")

            too_large = send(log, cluster, speed, advance)
    counts = {"events": summary.events, "users": summary.users, "items": summary.items}
    result = counts | {"rejected": summary.rejected | too_large, "seconds": time.monotonic() - start}
    if as_json:
        print_json(result | {"rejects_file": summary.rejects_file, "topic": cluster.events})
    else:
        print_facts({name.capitalize(): value for name, value in result.items()})
