"""`freshrank match`, `rank`, `recommend` and `similar`."""

from typing import Annotated

import typer

from freshrank.cli.flags import AsJson
from freshrank.cli.output import note, print_answer, print_json
from freshrank.cli.query_options import Fields, with_fields
from freshrank.cli.settings_options import with_settings
from freshrank.cli.sources import Url, choose_source, connect, open_stored
from freshrank.config import Settings
from freshrank.serving.answers import DEFAULT_K, Answer, Question, parse_question
from freshrank.serving.http.paths import QUERY_FIELDS

User = Annotated[
    str | None, typer.Argument(metavar="USER", help="The user's id; --recent makes it optional.")
]
RankUser = Annotated[str, typer.Argument(metavar="USER", help="The user's id, or '' with --recent.")]
Viewer = Annotated[
    str | None, typer.Option("--user", metavar="USER", help="Leave out what this user has seen or hid.")
]
Item = Annotated[str, typer.Argument(metavar="ITEM", help="The item's id.")]
Items = Annotated[list[str], typer.Argument(metavar="ITEM...", help="The items to put in order.")]
K = Annotated[int, typer.Option("--k", "-k", metavar="N", help="How many items.")]
_asks = with_settings("data_dir", "brokers", "api_key_file", hide_rest=True)


@_asks
@with_fields(QUERY_FIELDS["match"])
def match(
    invocation: typer.Context,
    settings: Settings,
    fields: Fields,
    user: User = None,
    k: K = DEFAULT_K["match"],
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Find a user's candidates in the whole catalog."""
    _show(invocation, settings, url, parse_question("match", fields | {"user": user, "k": k}), as_json)


@_asks
@with_fields(QUERY_FIELDS["rank"])
def rank(
    invocation: typer.Context,
    user: RankUser,
    items: Items,
    settings: Settings,
    fields: Fields,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Order items by the probability that a user engages with each."""
    question = parse_question("rank", fields | {"user": user or None, "items": items})
    _show(invocation, settings, url, question, as_json)


@_asks
@with_fields(QUERY_FIELDS["recommend"])
def recommend(
    invocation: typer.Context,
    settings: Settings,
    fields: Fields,
    user: User = None,
    k: K = DEFAULT_K["recommend"],
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Find a user's candidates and rank them."""
    _show(invocation, settings, url, parse_question("recommend", fields | {"user": user, "k": k}), as_json)


@_asks
@with_fields(QUERY_FIELDS["similar"])
def similar(
    invocation: typer.Context,
    item: Item,
    settings: Settings,
    fields: Fields,
    user: Viewer = None,
    k: K = DEFAULT_K["similar"],
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Find the items that are most like one."""
    question = parse_question("similar", fields | {"item": item, "user": user, "k": k})
    _show(invocation, settings, url, question, as_json)


def _show(
    invocation: typer.Context, settings: Settings, url: str | None, question: Question, as_json: bool
) -> None:
    answer = _ask(invocation, settings, url, question)
    if as_json:
        print_json(answer)
        return
    print_answer(answer)
    subject = "item" if question.item else "user"
    remark = (
        f"; nothing is known of this {subject}, so these are {answer.fallback}" if answer.fallback else ""
    )
    variant = answer.variant and f", variant {answer.variant}"
    note(f"Model version {answer.model_version}{variant}{remark if answer.items else '; no items to offer'}")


def _ask(invocation: typer.Context, settings: Settings, url: str | None, question: Question) -> Answer:
    source = choose_source(invocation, settings, "url", "brokers", "data_dir")
    if url and source == "url":
        with connect(url, settings) as server:
            return server.answer(question)
    if source == "brokers":
        from freshrank.stream.kafka.asking import ask

        return ask(settings, question)
    with open_stored(settings) as engine:
        return engine.answer(question)
