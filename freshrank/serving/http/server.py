"""Runs the HTTP API until a signal, or the failure of the work that goes on beside it."""

import gc
import logging
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from freshrank.config import Settings
from freshrank.events import FreshrankError
from freshrank.serving.http.access import api_key, is_loopback
from freshrank.serving.http.app import create_app
from freshrank.serving.http.connections import IDLE_SECONDS, Connection
from freshrank.serving.service import Service

log = logging.getLogger(__name__)

DRAIN_SECONDS = 20
_SWITCH_SECONDS = 0.0005  # a request needs the GIL several times, and may wait this long for it each time


def bind(settings: Settings, flag: str = "--port") -> socket.socket:
    """A socket for `serve`. Call it before slow work, so that a taken port or missing key fails at once."""
    key = api_key(settings, create=True)
    with _as_mistake(settings, flag):
        family, kind, protocol, _, address = socket.getaddrinfo(
            settings.host or "0.0.0.0", settings.port, type=socket.SOCK_STREAM
        )[0]
        if key is None and not is_loopback(str(address[0])):
            raise FreshrankError(
                f"listening on {address[0]} needs an API key: set FRESHRANK_API_KEY or --api-key-file FILE"
            )
        # asyncio turns off Nagle's delay only on sockets that name their protocol.
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve(
    service: Service,
    settings: Settings,
    listener: socket.socket,
    background: Callable[[threading.Event], object] = threading.Event.wait,
) -> None:
    """Serve until SIGTERM or SIGINT, finish the requests in progress, and return. Call it in the main thread.

    `background(stop)` runs in a thread, and must return once `stop` is set, which follows the last request.
    If it ends sooner the server stops, and its error is raised here. Both signals are ignored from then
    on, so that the caller can close the service in peace.
    """
    server, stop = _server(create_app(service, settings, api_key(settings))), threading.Event()

    def stop_serving(*_: object) -> None:
        server.should_exit = True

    # uvicorn raises the signal again once it has drained, which must not end the process.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, stop_serving)
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # or each full collection would stall the queries to look through all of torch
    with _as_mistake(settings):
        listener.listen(server.config.backlog)
    with listener, ThreadPoolExecutor(1, "background") as thread:
        work = thread.submit(background, stop)
        work.add_done_callback(stop_serving)
        log.info("Serving on %s", url_of(listener))
        try:
            server.run([listener])
        finally:
            stop.set()
    work.result()


@contextmanager
def serving_in_thread(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    """Leaves the signals to the caller."""
    server = _server(app)
    listener.listen(server.config.backlog)
    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def _server(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=Connection,
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    return uvicorn.Server(config)


@contextmanager
def _as_mistake(settings: Settings, flag: str = "--port") -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", error)
        raise FreshrankError(
            f"cannot listen on {settings.host}:{settings.port}: {cause}; choose another {flag} or --host"
        ) from None
