"""Times every command, route and ranker on tiny and large inputs, and prints the slowest first."""

import argparse
import json
import os
import sys
import tempfile
import traceback
from dataclasses import asdict
from pathlib import Path
from pkgutil import resolve_name

from rich.console import Console
from rich.table import Table
from rich.text import Text

from benchmarks.lines import figure
from benchmarks.machine import describe
from benchmarks.wide.timing import Timing
from benchmarks.workload import FULL, QUICK, THREAD_LIMITS

GROUPS = {
    "python": "interfaces:python",
    "rankers": "interfaces:rankers",
    "routes": "interfaces:routes",
    "commands": "commands:embedded",
    "kafka": "commands:kafka",
}
_BAR, _COLD_TIMES, _COLD_MS = 20, 3, 20


def table(group: str, timings: list[Timing]) -> Table:
    shown = Table("case", "size", "ms", "", "ms each", "first call, ms", title=group)
    worst = max((timing.ms for timing in timings), default=0)
    for one in sorted(timings, key=lambda timing: -timing.ms):
        cold = one.first_ms > max(_COLD_TIMES * one.ms, one.ms + _COLD_MS)
        first = "" if one.later_ms is None else figure(one.first_ms) + " COLD" * cold
        bar, each = "█" * round(_BAR * one.ms / worst), figure(one.ms / one.size) if one.size > 1 else ""
        shown.add_row(Text(one.case), f"{one.size:,}", figure(one.ms), bar, each, Text(first, "red" * cold))
    return shown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--quick", action="store_true", help="small sizes, to check that the cases run")
    arguments = parser.parse_args()
    os.environ.update(THREAD_LIMITS, CUDA_VISIBLE_DEVICES="")
    scale, console = QUICK if arguments.quick else FULL, Console(width=None if sys.stdout.isatty() else 160)
    machine, groups, failed = describe(), {}, []
    for group in arguments.only:
        print(f"Measuring {group}", file=sys.stderr)
        timings: list[Timing] = []
        with tempfile.TemporaryDirectory() as folder:
            try:
                timings.extend(resolve_name(f"benchmarks.wide.{GROUPS[group]}")(Path(folder), scale))
            except Exception:
                traceback.print_exc()
                failed.append(group)
        console.print(table(group, timings))
        groups[group] = list(map(asdict, timings))
    print(json.dumps({"machine": machine, "scale": scale._asdict(), "groups": groups, "failed": failed}))
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
