"""`freshrank rollback`: go back to an earlier snapshot's model."""

from contextlib import closing
from typing import Annotated

import typer

from freshrank.cli.flags import AsJson
from freshrank.cli.output import print_json
from freshrank.cli.settings_options import with_settings
from freshrank.cli.sources import check_stored, open_stored
from freshrank.config import Settings
from freshrank.events import FreshrankError


@with_settings("data_dir", "snapshots", hide_rest=True)
def rollback(
    settings: Settings,
    to: Annotated[
        int | None, typer.Option("--to", metavar="VERSION", help="By default, the one before the latest.")
    ] = None,
    list_only: Annotated[bool, typer.Option("--list", help="List the versions and change nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Restore an earlier snapshot's model. Histories, the catalog and deletions stay as they are."""
    if list_only and to is not None:
        raise FreshrankError("give only one of --list and --to")
    check_stored(settings, "learner")
    if list_only:
        versions = _versions(settings)
        result: dict[str, object] = {"versions": versions}
        text = "\n".join(map(str, versions))
    else:
        restored, now = _restore(settings, to)
        result = {"restored": restored, "model_version": now}
        text = f"Restored the model of version {restored}; it is now version {now}"
    if as_json:
        print_json(result)
    else:
        print(text)


def _versions(settings: Settings) -> list[int]:
    from freshrank.learner.snapshots import Snapshots

    return Snapshots(settings.snapshots_url(settings.data_dir)).versions()


def _restore(settings: Settings, version: int | None) -> tuple[int, int]:
    if (settings.data_dir / "worker").is_dir():
        with open_stored(settings) as engine:
            return engine.rollback(version), engine.status()["model_version"]
    # A Kafka learner's folder: its workers load the new snapshot themselves.
    from freshrank.learner.learner import Learner

    with closing(Learner(settings.data_dir, settings)) as learner:
        return learner.rollback(version), learner.model.version
