"""`freshrank validate`: reads logs and reports what they hold."""

from freshrank.cli.flags import AsJson
from freshrank.cli.log_options import LogPaths, reads_logs, report_log
from freshrank.cli.output import print_facts, print_json
from freshrank.stream.logs.options import LogOptions


@reads_logs
def validate(
    logs: LogPaths,
    options: LogOptions,
    as_json: AsJson = False,
) -> None:
    """Read logs and report what they hold, without training on them."""
    from freshrank.stream.logs.reader import open_log

    with open_log(logs, options) as log:
        summary = log.summary
    report_log(summary)
    facts = summary.as_json()
    if as_json:
        print_json(facts)
        return
    lines = {
        "Events": f"{summary.events:,}",
        "Users": f"{summary.users:,} ({summary.profiles:,} profiles)",
        "Items": f"{summary.items:,} ({summary.catalog_items:,} catalog entries)",
        "Time span": f"{facts['first_time']} to {facts['last_time']}",
        "Outlying times": f"{summary.outlying_times:,}",
        "Actions": summary.actions,
        "History lengths": summary.history_lengths,
        "Rejected": summary.rejected,
    }
    print_facts(lines)
