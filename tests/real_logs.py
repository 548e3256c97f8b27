"""Finds the real logs, which are not part of the project."""

import os
from pathlib import Path

import pytest

DEFAULT_FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data"


def real_log(name: str) -> Path:
    """The path of a real log, such as `ml-latest-small/ratings.csv`. Skips the test if it is absent."""
    path = Path(os.environ.get("FRESHRANK_TEST_DATA", DEFAULT_FOLDER)) / name
    if not path.exists():
        pytest.skip(f"{name} is absent: set FRESHRANK_TEST_DATA to the folder of real logs")
    return path
