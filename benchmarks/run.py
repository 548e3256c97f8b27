"""Runs freshrank and its peers one after the other, and prints a table and then one line of JSON.

The exit status is 1 if freshrank misses its target. `make bench` installs both environments.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from benchmarks.workload import CANDIDATES, DIM, THREADS, TOP_K

ROOT = Path(__file__).resolve().parent.parent
PEERS_PYTHON = ROOT / ".venv-peers/bin/python"
TARGET = 10
THREAD_LIMITS = {f"{pool}_NUM_THREADS": str(THREADS) for pool in ("OMP", "MKL", "OPENBLAS", "NUMBA")}
# glibc then keeps large tensors' pages between calls. Only the peers get this; freshrank runs as installed.
KEEP_PAGES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(16 * 2**30)}


def run(python: str | Path, module: str, arguments: list[str], variables: dict[str, str]) -> dict[str, Any]:
    done = subprocess.run(
        [python, "-m", module, *arguments],
        cwd=ROOT,
        env={**os.environ, **THREAD_LIMITS, "CUDA_VISIBLE_DEVICES": "", **variables},
        stdout=subprocess.PIPE,
    )
    if done.returncode:
        sys.exit(f"{module} failed")
    return json.loads(done.stdout)


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    return model[1] if model else platform.machine()


def table(ours: dict[str, Any], peers: dict[str, Any]) -> Table:
    title = f"Ranking {CANDIDATES:,} candidates: width {DIM}, k {TOP_K}, {THREADS} thread"
    rows = Table("model", "actions", "setting", "median ms", "× freshrank", title=title, caption=processor())
    for row in (ours, *peers.values()):
        ratio = row["ms"] / ours["ms"]
        rows.add_row(row["name"], f"{row['actions']:,}", row["setting"], f"{row['ms']:.2f}", f"{ratio:.1f}")
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="how long to time each model")
    parser.add_argument("--all", action="store_true", help="also time fuxictr's slower ETA and TransAct")
    parser.add_argument("--eager", action="store_true", help="do not compile the peers (no C++ compiler)")
    arguments = parser.parse_args()
    if not PEERS_PYTHON.exists():
        sys.exit("the peers are not installed: run `make bench`")
    timing = ["--seconds", str(arguments.seconds)]
    models = ["--models", "SIM", *(["ETA", "TransAct"] if arguments.all else [])]
    eager = ["--eager"] if arguments.eager else []
    ours = run(sys.executable, "benchmarks.rank_freshrank", timing, {})
    peers = run(PEERS_PYTHON, "benchmarks.rank_peer", timing + models + eager, KEEP_PAGES)
    ratio = peers["SIM"]["ms"] / ours["ms"]
    Console().print(table(ours, peers))
    result = {"processor": processor(), "freshrank": ours, "peers": peers, "ratio": ratio, "target": TARGET}
    print(json.dumps(result))
    if ratio < TARGET:
        sys.exit(f"freshrank is {ratio:.1f}× as fast as fuxictr's SIM; the target is {TARGET}×")


if __name__ == "__main__":
    main()
