"""`freshrank index`: SIM's offline build, once or on a schedule."""

import math
import time
from typing import Annotated

import typer

from freshrank.cli.flags import AsJson
from freshrank.cli.output import note, print_json
from freshrank.cli.settings_options import with_settings
from freshrank.cli.sources import check_stored
from freshrank.config import Settings
from freshrank.events import FreshrankError

_LONGEST_INTERVAL = 366 * 86_400


@with_settings("data_dir", "snapshots", hide_rest=True)
def index(
    settings: Settings,
    every: Annotated[
        float | None, typer.Option("--every", metavar="SECONDS", help="Keep building at this interval.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Build SIM's index from the last checkpoint. A server or learner may keep running on the folder."""
    if every is not None and not 0 < every <= _LONGEST_INTERVAL:
        raise FreshrankError("--every takes a number of seconds above 0, up to a year")
    check_stored(settings, "learner")
    from freshrank.learner.offline_index import NoIndex

    if every is None:
        _build(settings, as_json)
        return
    started = time.monotonic()
    while True:
        try:
            _build(settings, as_json)
        except NoIndex:
            raise
        except (FreshrankError, OSError) as error:
            note(f"freshrank: this build failed, and the last one stays in use: {error}")
        time.sleep(every - math.fmod(time.monotonic() - started, every))


def _build(settings: Settings, as_json: bool) -> None:
    from freshrank.learner.offline_index import build_offline

    facts = build_offline(settings.data_dir, settings)
    if as_json:
        print_json(facts)
    elif facts["built"]:
        line = "Built index {version} from {events:,} events and {items:,} items in {seconds:.1f} s"
        print(line.format_map(facts), flush=True)
    else:
        print(f"Index {facts['version']} is of the last checkpoint already", flush=True)
