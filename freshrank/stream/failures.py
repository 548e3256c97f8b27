"""What a failure in one of the embedded transport's threads means for the rest."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from freshrank.events import FreshrankError, Unavailable

log = logging.getLogger(__name__)


class Fuse:
    """A failed change may leave memory half changed, so it is the last. `Unavailable` is no such failure."""

    def __init__(self) -> None:
        self.cause: str | None = None

    def __enter__(self) -> None:
        if self.cause is not None:
            raise FreshrankError(f"open the engine again to go on: {self.cause}")

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self.cause is None and error is not None and not isinstance(error, Unavailable):
            self.cause = (str(error) or repr(error)) if isinstance(error, Exception) else "it was interrupted"


class Saving:
    """One way of writing to disk, which can simply be tried again after a failure."""

    def __init__(self, trouble: str, may_retry: Callable[[], bool]) -> None:
        self._trouble, self._may_retry = trouble, may_retry
        self.trouble: str | None = None

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """If it may be retried, a failure is noted in `trouble` and raised as `Unavailable`."""
        try:
            yield
        except (FreshrankError, OSError) as error:
            if not self._may_retry():
                raise
            if not self.trouble:
                log.error("%s: %s", self._trouble, error)
            self.trouble = self._trouble
            raise Unavailable(f"{self._trouble}: {error}") from None
        if self.trouble:
            log.info("recovered from: %s", self._trouble)
            self.trouble = None
