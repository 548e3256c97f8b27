"""`freshrank match`, `rank` and `recommend`."""

from typing import Annotated, Any

import msgspec
import typer

from freshrank.cli.flags import AsJson
from freshrank.cli.output import note, print_answer, print_json
from freshrank.cli.settings_options import with_settings
from freshrank.cli.sources import Url, choose_source, connect, open_stored
from freshrank.config import Settings
from freshrank.events import FreshrankError, Scalar
from freshrank.serving.answers import DEFAULT_K, Answer, Kind, Question, parse_question

User = Annotated[str, typer.Argument(metavar="USER", help="The user's id.")]
Items = Annotated[list[str], typer.Argument(metavar="ITEM...", help="The items to put in order.")]
K = Annotated[int, typer.Option("--k", "-k", metavar="N", help="How many items.")]
ExcludeSeen = Annotated[
    bool, typer.Option("--exclude-seen/--include-seen", help="Leave out the items in the user's history.")
]
Time = Annotated[str | None, typer.Option("--time", metavar="TIME", help="Answer as of this time.")]
Pairs = Annotated[
    list[str] | None,
    typer.Option("--context", metavar="NAME=VALUE", help="The request's context; repeatable."),
]
_asks = with_settings("data_dir", "brokers", "api_key_file", hide_rest=True)


@_asks
def match(
    invocation: typer.Context,
    user: User,
    settings: Settings,
    k: K = DEFAULT_K["match"],
    exclude_seen: ExcludeSeen = True,
    time: Time = None,
    context: Pairs = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Find a user's candidates in the whole catalog."""
    question = _question("match", context, user=user, k=k, exclude_seen=exclude_seen, time=time)
    _print(_ask(invocation, settings, url, question), as_json)


@_asks
def rank(
    invocation: typer.Context,
    user: User,
    items: Items,
    settings: Settings,
    time: Time = None,
    context: Pairs = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Order items by the probability that a user engages with each."""
    question = _question("rank", context, user=user, items=items, time=time)
    _print(_ask(invocation, settings, url, question), as_json)


@_asks
def recommend(
    invocation: typer.Context,
    user: User,
    settings: Settings,
    k: K = DEFAULT_K["recommend"],
    exclude_seen: ExcludeSeen = True,
    time: Time = None,
    context: Pairs = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Find a user's candidates and rank them."""
    question = _question("recommend", context, user=user, k=k, exclude_seen=exclude_seen, time=time)
    _print(_ask(invocation, settings, url, question), as_json)


def _question(kind: Kind, pairs: list[str] | None, **fields: Any) -> Question:
    context = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise FreshrankError(f"--context {pair}: expected NAME=VALUE, such as --context surface=home")
        context[name] = _typed(value)
    return parse_question(kind, fields | {"context": context})


def _typed(text: str) -> Scalar:
    """A number or a boolean is one here, as it is in a log's column or a JSON body."""
    try:
        return msgspec.json.decode(text, type=Scalar)
    except (msgspec.DecodeError, UnicodeError):
        return text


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


def _print(answer: Answer, as_json: bool) -> None:
    if as_json:
        print_json(answer)
        return
    print_answer(answer)
    fallback = f"; nothing is known of this user, so these are {answer.fallback}" if answer.fallback else ""
    note(f"Model version {answer.model_version}{fallback if answer.items else '; no items to offer'}")
