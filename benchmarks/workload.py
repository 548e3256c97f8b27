"""The sizes that both sides of a benchmark share. It needs only the standard library."""

from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / "build/bench"

THREADS = 1
THREAD_LIMITS = {f"{pool}_NUM_THREADS": str(THREADS) for pool in ("OMP", "MKL", "OPENBLAS", "NUMBA")}

CANDIDATES = 1_000
LONG_HISTORY = 1_024
SHORT_HISTORY = 48
TRANSACT_HISTORY = 100
TOP_K = 48
DIM = 32
BATCH = 128
BATCHES = 32  # built beforehand, and trained on in turn


class Scale(NamedTuple):
    small: int  # items in a catalog
    large: int
    trained: int  # events learned before anything is timed
    rounds: int  # pairs of trials
    seconds: float  # of one trial
    share: float  # of the other counts and durations

    def of(self, count: int) -> int:
        return max(1, round(self.share * count))


FULL = Scale(small=10_000, large=1_000_000, trained=4_000, rounds=9, seconds=0.3, share=1)
QUICK = Scale(small=2_000, large=30_000, trained=400, rounds=2, seconds=0.02, share=0.1)
