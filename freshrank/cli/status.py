"""`freshrank status`: lag, the model's age, its quality and the variants, then every other figure."""

from typing import Any

import typer

from freshrank.cli.flags import AsJson
from freshrank.cli.output import print_facts, print_json, print_table, shown
from freshrank.cli.settings_options import with_settings
from freshrank.cli.sources import Url, connect, find_server, open_stored
from freshrank.config import Settings

_LAGS = {"lag": "to learn", "worker_lag": "for this worker to store"}
_QUALITY = {"recent_auc": "recent AUC", "user_auc": "per user", "recall": "recall@50"}
_SILENT_SECONDS = 30
_LEADING = {*_LAGS, *_QUALITY, "waiting", "model_version", "model_age", "rejected", "variants"}


@with_settings("data_dir", "brokers", "api_key_file", hide_rest=True)
def status(invocation: typer.Context, settings: Settings, as_json: AsJson = False, url: Url = None) -> None:
    """Show the lag, model age and quality of a data folder, a server or a cluster."""
    if url := find_server(invocation, settings, url):
        with connect(url, settings) as server:
            figures = server.status()
    else:
        with open_stored(settings) as engine:
            figures = engine.status()
    (print_json if as_json else print_status)(figures)


def print_status(figures: dict[str, Any]) -> None:
    lags = [f"{shown(figures[key])} records {label}" for key, label in _LAGS.items() if figures.get(key)]
    if (silence := figures.get("learner_age") or 0) > _SILENT_SECONDS:
        lags.append(f"the learner was last heard {_duration(silence)} ago")
    age = "" if figures.get("model_age") is None else f", {_duration(figures['model_age'])} old"
    held = "; new weights are held back" if figures.get("weights_held") else ""
    print_facts(
        {
            "lag": ", ".join(lags) or "none",
            "model": f"version {figures.get('model_version') or '-'}{age}{held}",
            "quality": {label: figures.get(key) for key, label in _QUALITY.items()},
            "rejected": figures.get("rejected", {}),
        }
    )
    if variants := figures.get("variants"):
        print()
        header = "variant", "ranker", "share", "shown", "clicks", "click rate", "interval", "AUC"
        print_table([header, *(_variant(name, one) for name, one in variants.items())])
    if rest := {key: value for key, value in figures.items() if key not in _LEADING}:
        print()
        print_facts(rest)


def _variant(name: str, figures: dict[str, Any]) -> tuple[object, ...]:
    share, rate, low, high = (figures.get(key) for key in ("share", "click_rate", "low", "high"))
    return (
        name,
        figures.get("ranker"),
        None if share is None else f"{share:.0%}",
        figures.get("shown"),
        figures.get("clicks"),
        None if rate is None else f"{rate:.2%}",
        None if low is None or high is None else f"{low:.2%} to {high:.2%}",
        figures.get("auc"),
    )


def _duration(seconds: float) -> str:
    for unit, length in ("days", 86_400), ("hours", 3600), ("minutes", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.1f} s"
