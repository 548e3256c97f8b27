"""`freshrank export`."""

from pathlib import Path
from typing import Annotated

import typer

from freshrank.cli.ask import K
from freshrank.cli.flags import AsJson
from freshrank.cli.output import note, print_json
from freshrank.cli.query_options import Fields, with_fields
from freshrank.cli.settings_options import with_settings
from freshrank.cli.sources import Url, connect, find_server, open_stored
from freshrank.config import Settings
from freshrank.serving.answers import DEFAULT_K
from freshrank.serving.http.paths import EXPORT_FIELDS

Out = Annotated[Path, typer.Option("--out", metavar="FILE", help="A .parquet or .csv file; it is replaced.")]
_QUERIES_AT_ONCE = 4
_PATIENCE = 30.0  # seconds, so that a restart or a busy moment does not lose a long export


@with_settings("data_dir", "brokers", "api_key_file", hide_rest=True)
@with_fields(EXPORT_FIELDS)
def export(
    invocation: typer.Context,
    out: Out,
    settings: Settings,
    fields: Fields,
    k: K = DEFAULT_K["recommend"],
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Write every user's recommendations to Parquet or CSV."""
    from freshrank.stream.export import Export

    plan = Export.plan(out, fields | {"k": k})
    if url := find_server(invocation, settings, url):
        with connect(url, settings) as server:
            server.users(0, "")  # a wrong address is told at once
            server.patience = _PATIENCE
            done = plan.run(server, _QUERIES_AT_ONCE)
    else:
        with open_stored(settings) as engine:
            done = plan.run(engine)
    if as_json:
        print_json(done)
    else:
        note(f"Wrote {done.rows:,} rows for {done.users:,} users to {out}")
