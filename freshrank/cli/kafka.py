"""The commands that need Kafka."""

import typer


def register(app: typer.Typer) -> None:
    """Adds them to the application."""
