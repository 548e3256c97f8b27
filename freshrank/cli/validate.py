"""`freshrank validate`: reads logs and reports what they hold."""

import json
from typing import Annotated

import typer

from freshrank.cli.log_options import LogPaths, reads_logs, report_log
from freshrank.stream.logs.options import LogOptions


@reads_logs
def validate(
    logs: LogPaths,
    options: LogOptions,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Read logs and report what they hold, without training on them."""
    from freshrank.stream.logs.reader import open_log

    with open_log(logs, options) as log:
        summary = log.summary
    report_log(summary)
    facts = summary.as_json()
    if as_json:
        print(json.dumps(facts))
        return
    lines = {
        "Events": f"{summary.events:,}",
        "Users": f"{summary.users:,} ({summary.profiles:,} profiles)",
        "Items": f"{summary.items:,} ({summary.catalog_items:,} catalog entries)",
        "Time span": f"{facts['first_time']} to {facts['last_time']}",
        "Outlying times": f"{summary.outlying_times:,}",
        "Actions": _counts(summary.actions),
        "History lengths": _counts(summary.history_lengths),
        "Rejected": _counts(summary.rejected) or "none",
    }
    for label, text in lines.items():
        print(f"{label:<17}{text}")


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())
