"""The `freshrank` command. Each command imports what is slow to load only when it runs."""

import logging
import signal
import sys
from typing import Annotated

import typer

from freshrank.cli.ask import match, rank, recommend, similar
from freshrank.cli.compare import compare
from freshrank.cli.demo import demo
from freshrank.cli.export import export
from freshrank.cli.index import index
from freshrank.cli.kafka import learner, queries, worker
from freshrank.cli.output import note
from freshrank.cli.replay import replay
from freshrank.cli.rollback import rollback
from freshrank.cli.run import run
from freshrank.cli.serve import serve
from freshrank.cli.status import status
from freshrank.cli.validate import validate
from freshrank.events import FreshrankError

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A self-hosted recommender that learns while it serves."""
    if show_version:
        from importlib.metadata import version

        print(f"freshrank {version('freshrank')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


for _command in (
    demo,
    run,
    serve,
    validate,
    match,
    rank,
    recommend,
    similar,
    export,
    status,
    rollback,
    index,
    compare,
):
    app.command()(_command)
for _command in replay, learner, worker, queries:
    app.command(rich_help_panel="With Kafka")(_command)


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("freshrank").setLevel(logging.INFO)
    # Unwinding, unlike the default death, closes the data folder and removes temporary files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(typer.main.get_command(app).main(prog_name="freshrank", standalone_mode=False))
    except typer.TyperException as error:
        note(f"freshrank: {error.format_message()}")
        sys.exit(error.exit_code)
    except (FreshrankError, OSError) as error:
        note(f"freshrank: {error}")
        sys.exit(1)
