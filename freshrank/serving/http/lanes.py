"""Each kind of request has its own threads and its own limit, so that one kind cannot starve another."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from freshrank.serving.http.errors import Refusal

Result = TypeVar("Result")


class Lane:
    """`with lane:` holds a place for a request. Only the event loop uses it, so it needs no lock."""

    def __init__(self, name: str, places: int, threads: int) -> None:
        self.name, self.taken, self._places = name, 0, places
        self._threads = ThreadPoolExecutor(threads, name)

    def __enter__(self) -> None:
        if self.taken >= self._places:
            raise Refusal(429, "overloaded", f"the limit is {self._places} {self.name} in progress")
        self.taken += 1

    def __exit__(self, *_: object) -> None:
        self.taken -= 1

    async def run(self, work: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    def close(self) -> None:
        """Waits for the work that has begun."""
        self._threads.shutdown(cancel_futures=True)
