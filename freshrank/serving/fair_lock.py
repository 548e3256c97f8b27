"""A lock that threads get in turn."""

import threading


class FairLock:
    """A thread that waits gets in before the holder's next turn, which a plain lock does not promise."""

    def __init__(self) -> None:
        self._next, self._lock = threading.Lock(), threading.Lock()

    def __enter__(self) -> None:
        with self._next:
            self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def wait_until_free(self, seconds: float) -> None:
        if self._lock.locked() and self._lock.acquire(timeout=seconds):
            self._lock.release()
