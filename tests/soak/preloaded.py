"""What every process of a soak would spend most of its start on. They fork from one that has imported this.

It must start no thread and open no RocksDB, since a fork has neither.
"""

import importlib
import os
import sys

import numba

from freshrank.cli.main import main

for module in (
    "engine",
    "serving.http.server",
    "stream.kafka.service",
    "stream.kafka.learning",
    "compare.shop",
):
    importlib.import_module(f"freshrank.{module}")
numba.njit(lambda: 0)()  # the first kernel loads numba's own tables


def run(arguments, log):
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.argv = ["freshrank", *arguments]
    main()
