"""`freshrank serve`: the embedded server."""

import socket
from typing import TYPE_CHECKING, Annotated

import typer

from freshrank.cli.settings_options import with_settings
from freshrank.cli.warm_up import warm_up
from freshrank.config import Settings

if TYPE_CHECKING:
    from freshrank.engine import Engine

StayUp = Annotated[bool, typer.Option("--serve", help="Then stay up and serve the HTTP API.")]


@with_settings("data_dir", "port", "host", "api_key_file")
def serve(settings: Settings) -> None:
    """Serve the HTTP API and learn from what it receives, in one process."""
    with bind_port(settings) as listener:
        from freshrank.engine import Engine

        with Engine(settings.data_dir, settings, background=True) as engine:
            serve_engine(engine, listener)


def bind_port(settings: Settings) -> socket.socket:
    from freshrank.serving.http.server import bind

    return bind(settings)


def serve_engine(engine: "Engine", listener: socket.socket) -> None:
    from freshrank.serving.http import server

    # torch has one thread count for the process, which a second engine would otherwise reset.
    warm_up(engine.settings.layout() | engine.settings.model_dump(include={"threads", "device"}))
    server.serve(engine, engine.settings, listener, engine.keep_learning)
