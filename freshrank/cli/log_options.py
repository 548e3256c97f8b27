"""The flags shared by every command that reads logs, and what such a command says about them."""

import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from freshrank.cli.flags import Command, expand
from freshrank.cli.output import note
from freshrank.events import FreshrankError
from freshrank.stream.logs.options import LogOptions

if TYPE_CHECKING:
    from freshrank.stream.logs.summary import Summary

LogPaths = Annotated[
    list[str],
    typer.Argument(metavar="LOG...", help="CSV, TSV, JSON or Parquet files, folders, globs, or - for stdin."),
]


def _flag(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Reading logs")


def _log_options(
    items: Annotated[
        Path | None, _flag("--items", metavar="FILE", help="Items and their attributes.")
    ] = None,
    users: Annotated[
        Path | None, _flag("--users", metavar="FILE", help="Users and their attributes.")
    ] = None,
    column: Annotated[
        list[str] | None,
        _flag("--column", metavar="FIELD=NAME", help="A field's column, by name or position from 1."),
    ] = None,
    context: Annotated[
        list[str] | None, _flag("--context", metavar="NAME", help="A column to keep as context.")
    ] = None,
    delimiter: Annotated[str | None, _flag("--delimiter", help="Between cells, such as ';' or tab.")] = None,
    encoding: Annotated[str, _flag("--encoding", help="Such as cp1252 or utf-16.")] = LogOptions.encoding,
    header: Annotated[
        bool | None, _flag("--header/--no-header", help="Whether the first row names the columns.")
    ] = None,
    like_from: Annotated[
        float, _flag("--like-from", help="The lowest rating that is a click; a lower one is a skip.")
    ] = LogOptions.like_from,
    time_format: Annotated[
        str | None, _flag("--time-format", help="epoch, excel, or a pattern such as '%d/%m/%Y %H:%M'.")
    ] = None,
    day_first: Annotated[
        bool | None, _flag("--day-first/--month-first", help="How to read a date such as 01/02/2024.")
    ] = None,
    rejects: Annotated[
        Path | None, _flag("--rejects", metavar="FILE", help="Where unusable rows go; else a temporary file.")
    ] = None,
) -> LogOptions:
    columns = {}
    for pair in column or ():
        field, equals, name = pair.partition("=")
        if not equals:
            raise FreshrankError(f"--column {pair}: expected FIELD=NAME, such as --column user=customer_id")
        columns[field.strip().lower()] = name.strip()
    return LogOptions(
        items=items,
        users=users,
        columns=columns,
        context=tuple(name for names in context or () for name in names.split(",")),
        delimiter="\t" if delimiter in ("tab", "\\t") else delimiter,
        encoding=encoding,
        header=header,
        like_from=like_from,
        time_format=time_format,
        day_first=day_first,
        rejects=rejects,
    )


def reads_logs(command: Command) -> Command:
    """Replaces the command's parameter of type `LogOptions`, whatever its name, with the log flags."""
    return expand(command, LogOptions, [*inspect.signature(_log_options).parameters.values()], _log_options)


def report_log(summary: "Summary") -> None:
    """Prints the columns used, the rejected rows and any warnings to standard error."""
    files: dict[str, list[str]] = {}
    for file, fields in summary.columns.items():
        files.setdefault("; ".join(f"{field} = {name}" for field, name in fields.items()), []).append(file)
    for mapping, (first, *rest) in files.items():
        note(f"{first}{f' and {len(rest):,} more' if rest else ''}: {mapping}")
    if summary.rejected:
        note(f"Rejected rows: {sum(summary.rejected.values()):,}, in {summary.rejects_file}")
    for warning in summary.warnings:
        note(f"Warning: {warning}")
