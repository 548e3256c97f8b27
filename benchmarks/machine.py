"""The hardware and the versions that a run's figures belong to."""

import os
import platform
import re
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any

from benchmarks.workload import ROOT, THREADS

PEERS_PYTHON = ROOT / ".venv-peers/bin/python"
_OURS = "freshrank", "torch", "numpy", "numba", "rocksdict", "confluent-kafka", "faust-streaming"
_PEERS = "fuxictr", "torch-rechub", "torch"


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    return model[1] if model else platform.machine()


def describe() -> dict[str, Any]:
    faiss = {one.name: one.version for one in distributions() if one.name.startswith("faiss")}
    peers = distributions(path=[str(path) for path in ROOT.glob(".venv-peers/lib/*/site-packages")])
    return {
        "processor": processor(),
        "cores": os.cpu_count(),
        "threads": THREADS,
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30, 1),
        "load_at_start": os.getloadavg()[0],
        "system": platform.platform(),
        "python": platform.python_version(),
        "versions": {name: version(name) for name in _OURS} | faiss,
        "peers": {one.name: one.version for one in peers if one.name in _PEERS},
    }
