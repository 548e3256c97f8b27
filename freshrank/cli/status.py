"""`freshrank status`: counts and progressive metrics."""

import typer

from freshrank.cli.flags import AsJson
from freshrank.cli.output import print_facts, print_json
from freshrank.cli.settings_options import with_settings
from freshrank.cli.sources import Url, choose_source, connect, open_stored
from freshrank.config import Settings


@with_settings("data_dir", "api_key_file", hide_rest=True)
def status(invocation: typer.Context, settings: Settings, as_json: AsJson = False, url: Url = None) -> None:
    """Show the counts and progressive metrics of a data folder or a server."""
    if url and choose_source(invocation, settings, "url", "data_dir") == "url":
        with connect(url, settings) as server:
            figures = server.status()
    else:
        with open_stored(settings) as engine:
            figures = engine.status()
    (print_json if as_json else print_facts)(figures)
