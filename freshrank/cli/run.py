"""`freshrank run`: learns from log files, in one process."""

import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from freshrank.cli.flags import AsJson
from freshrank.cli.log_options import LogPaths, reads_logs, report_log
from freshrank.cli.output import note, print_facts, print_json
from freshrank.cli.progress import learning, metric_facts
from freshrank.cli.serve import StayUp, bind_port, serve_engine
from freshrank.cli.settings_options import with_settings
from freshrank.config import Settings
from freshrank.stream.logs.options import LogOptions

if TYPE_CHECKING:
    from freshrank.engine import Engine
    from freshrank.stream.logs.reader import Log

_BATCH = 1024


@with_settings("data_dir", "port")
@reads_logs
def run(
    logs: LogPaths, options: LogOptions, settings: Settings, stay_up: StayUp = False, as_json: AsJson = False
) -> None:
    """Learn from log files. Running it again counts each event once."""
    from freshrank.stream.logs.reader import open_log

    with ExitStack() as stack:
        listener = stack.enter_context(bind_port(settings)) if stay_up else None
        note("Reading the log")
        with open_log(logs, options) as log:
            report_log(log.summary)
            from freshrank.engine import Engine

            engine = stack.enter_context(Engine(settings.data_dir, settings))
            result = _learn(engine, log)
        if as_json:
            print_json(result)
        else:
            _print(result)
        _explain(result, engine.settings)
        if listener:
            serve_engine(engine, listener)


def _learn(engine: "Engine", log: "Log") -> dict[str, Any]:
    summary, late_before, start = log.summary, engine.status()["late"], time.monotonic()
    accepted = repeated = 0
    with learning(summary.events, engine.status) as advance:
        for items in log.items():
            engine.put_items(items)
            advance(0)
        for profiles in log.profiles():
            engine.put_users(profiles)
            advance(0)
        for events in log.events(_BATCH):
            receipt = engine.ingest(events)
            accepted, repeated = accepted + receipt.accepted, repeated + receipt.repeated
            advance(len(events))
        engine.flush()
        engine.checkpoint()
    status = engine.status()
    return status | {
        "events": summary.events,
        "users": summary.users,
        "items": summary.items,
        "rejected": summary.rejected,
        "rejects_file": summary.rejects_file,
        "accepted": accepted,
        "repeated": repeated,
        "late": status["late"] - late_before,
        "stored_events": status["events"],
        "seconds": time.monotonic() - start,
    }


def _print(result: dict[str, Any]) -> None:
    counts = {
        "Events": "{events:,} ({accepted:,} new, {repeated:,} repeats, {late:,} late)".format_map(result),
        "Users": result["users"],
        "Items": result["items"],
        "Rejected": result["rejected"],
        "Time": f"{result['seconds']:.1f} s",
    }
    print_facts(counts | metric_facts(result) | {"Model version": str(result["model_version"])})


def _explain(result: dict[str, Any], settings: Settings) -> None:
    if result["sampled_negatives"]:
        note("The latest events hold no skips or impressions, so training uses sampled negatives")
    if result["late"]:
        note(
            f"Warning: {result['late']:,} events joined their histories but were not trained on: they are "
            f"over max_lateness ({settings.max_lateness:,.0f} s) behind what was already learned. To train "
            "on such events, give all the logs to one run in a new folder, or raise --max-lateness"
        )
