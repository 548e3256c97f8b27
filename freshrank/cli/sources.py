"""Where a command finds a running or stored system: a data folder, a server or a Kafka cluster."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from freshrank.config import Settings
from freshrank.events import FreshrankError

if TYPE_CHECKING:
    from freshrank.engine import Engine
    from freshrank.serving.client import Client

Url = Annotated[
    str | None,
    typer.Option("--url", envvar="FRESHRANK_URL", metavar="URL", help="Ask the server at this address."),
]


def choose_source(context: typer.Context, settings: Settings, *sources: str) -> str:
    """The one of `sources` that a flag names; else the first that is set elsewhere; else the last."""
    present = [name for name in sources if context.params.get(name) or name in settings.model_fields_set]
    flagged = [name for name in present if _is_flag(context, name)]
    if len(flagged) > 1:
        raise FreshrankError("give only one of " + " and ".join(f"--{n.replace('_', '-')}" for n in flagged))
    return (flagged or present or [sources[-1]])[0]


def find_server(context: typer.Context, settings: Settings, url: str | None) -> str | None:
    """The URL to ask, which with brokers is a worker's. None for a data folder."""
    source = choose_source(context, settings, "url", "brokers", "data_dir")
    if source == "brokers":
        from freshrank.stream.kafka.asking import worker_url

        return worker_url(settings)
    return url if source == "url" else None


def connect(url: str, settings: Settings) -> "closing[Client]":
    from freshrank.serving.client import Client
    from freshrank.serving.http.access import api_key

    return closing(Client(url, api_key(settings)))


def check_stored(settings: Settings, part: str) -> None:
    """Opening a folder would create it, and a mistyped name would then answer as an empty system."""
    if not (settings.data_dir / part).is_dir():
        raise FreshrankError(
            f"{settings.data_dir} holds no freshrank data: name another --data-dir, or use freshrank run"
        )


def open_stored(settings: Settings) -> "Engine":
    for part in "learner", "worker":
        check_stored(settings, part)
    from freshrank.engine import Engine

    return Engine(settings.data_dir, settings)


def _is_flag(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"
