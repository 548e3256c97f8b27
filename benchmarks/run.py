"""Times freshrank beside its peers, and prints a table and then one line of JSON.

The exit status is 1 if a row fails or, at full scale, misses its target. `make bench` installs both
environments. Slow preparations are kept in build/bench; delete that to repeat them.
"""

import argparse
import json
import os
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from multiprocessing import get_context
from pkgutil import resolve_name

from rich.console import Console

from benchmarks.bench import Bench
from benchmarks.lines import Line, figure, table
from benchmarks.machine import describe
from benchmarks.workload import CACHE, FULL, QUICK, THREAD_LIMITS

ROWS = {
    "eta": "ranking:eta",
    "eta-long": "ranking:eta_long",
    "transact": "ranking:transact",
    "din": "ranking:din",
    "bst": "ranking:bst",
    "autoint": "ranking:autoint",
    "train-eta": "training:eta",
    "train-transact": "training:transact",
    "train-mind": "training:mind",
    "delta": "training:delta",
    "search": "searching:search",
    "refresh": "searching:refresh",
    "history": "storing:history",
    "http": "serving:over_http",
    "tail-embedded": "serving:embedded_tail",
    "tail-kafka": "serving:kafka_tail",
    "fresh-steady": "freshness:steady",
    "fresh-light": "freshness:light",
}


def measure(bench: Bench) -> list[Line]:
    return list(resolve_name(f"benchmarks.rows.{ROWS[bench.row]}")(bench))


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS, metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that the rows run")
    parser.add_argument("--rounds", type=int, help=f"pairs of trials; {FULL.rounds} by default")
    parser.add_argument("--seconds", type=float, help=f"of one trial; {FULL.seconds} by default")
    parser.add_argument("--eager", action="store_true", help="do not compile the peers (no C++ compiler)")
    parser.add_argument("--profile", action="store_true", help="profile our side, and leave the peers out")
    return parser.parse_args()


def main() -> None:
    arguments = _arguments()
    scale = QUICK if arguments.quick else FULL
    scale = scale._replace(
        rounds=arguments.rounds or scale.rounds, seconds=arguments.seconds or scale.seconds
    )
    os.environ.update(THREAD_LIMITS, CUDA_VISIBLE_DEVICES="")
    CACHE.mkdir(parents=True, exist_ok=True)
    machine, rows, seconds, failed = describe(), {}, {}, []
    for row in arguments.only:
        print(f"Measuring {row}", file=sys.stderr)
        bench = Bench(row, scale, not (arguments.eager or arguments.quick), arguments.profile)
        started = time.monotonic()
        # A process for each row, so that none inherits another's heap or caches.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            try:
                rows[row] = process.submit(measure, bench).result()
            except Exception:
                traceback.print_exc()
                failed.append(row)
        seconds[row] = round(time.monotonic() - started)
        for line in rows.get(row, ()):
            ratio = f", {figure(line.ratio)}×" if line.ratio else ""
            print(f"  {line.work}: {figure(line.ours)} {line.unit}{ratio}", file=sys.stderr)

    caption = "tiny sizes: these figures mean nothing" if arguments.quick else machine["processor"]
    Console(width=None if sys.stdout.isatty() else 200).print(table(rows, caption))
    lines = [{"row": row, **asdict(line), "holds": line.holds} for row in rows for line in rows[row]]
    result = {"machine": machine, "scale": scale._asdict(), "lines": lines, "seconds": seconds}
    print(json.dumps(result | {"failed": failed}))
    missed = dict.fromkeys(line["row"] for line in lines if line["holds"] is False and not arguments.quick)
    if failed or missed:
        sys.exit(f"failed: {', '.join(failed) or 'none'}; missed the target: {', '.join(missed) or 'none'}")


if __name__ == "__main__":
    main()
