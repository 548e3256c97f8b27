"""Writes the results: as JSON, as one page that needs no network, and as a chart and a table to paste."""

from html import escape
from pathlib import Path

import msgspec

from freshrank.compare.bootstrap import HIT_GROUP
from freshrank.compare.charts import difference_chart, overlap_chart
from freshrank.compare.results import ArmResult, Results
from freshrank.compare.tables import Table, history_table, main_table, markdown, matcher_table, scope
from freshrank.models.recipes import RANKERS

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2328; background: #fff; max-width: 960px;
  margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h1 { font-size: 1.6em; margin-bottom: 0 } h2 { font-size: 1.2em; margin: 1.8em 0 .3em }
p, ul { color: #59636e; margin: .3em 0 .8em }
dl { display: grid; grid-template-columns: minmax(7em, 19em) minmax(50%, 1fr); gap: .45em 1em }
dt { font-weight: 600 } dd { margin: 0 }
.conclusion { background: #f4f6f8; border-radius: 8px; padding: 1em 1.2em }
.key { font-size: 13px; gap: .1em 1em; grid-template-columns: 11em 1fr }
.wide { overflow-x: auto; margin: 1em 0 } svg { display: block }
table { border-collapse: collapse; font-size: 12.5px; font-variant-numeric: tabular-nums;
  overflow-wrap: normal }
th, td { padding: .3em .6em; text-align: right; border-bottom: 1px solid #d8dee4 }
th { vertical-align: bottom } td { white-space: nowrap }
th:first-child, td:first-child, td[colspan] { text-align: left } td[colspan] { color: #59636e }
.better { background: #ddf4ff; color: #0550ae } .worse { background: #ffe9d9; color: #9a3412 }
"""
_COLOURS = (
    'Against the baseline: <span class="better">better</span>, <span class="worse">worse</span>, or tie.'
)


def write_report(results: Results, folder: Path) -> None:
    (folder / "results.json").write_bytes(msgspec.json.format(msgspec.json.encode(results)) + b"\n")
    texts = {"report.html": page, "chart.svg": difference_chart, "table.md": markdown}
    for name, write in texts.items():
        (folder / name).write_text(write(results), "utf-8")


def page(results: Results) -> str:
    title = escape(f"freshrank compare: {results.title}")
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; '
        "style-src 'unsafe-inline'\">",
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1><p>{escape(scope(results))}.</p>",
        _pairs([(finding.question, finding.answer) for finding in results.conclusion], "conclusion"),
        _wide(difference_chart(results)),
        f"<ul>{''.join(f'<li>{escape(note)}</li>' for note in results.notes)}</ul>",
        f"<h2>Every arm</h2><p>{_COLOURS} Calibration is predicted over actual engagements. HIT@3 is the "
        f"engaged share of the top 3 in a user's runs of {HIT_GROUP} examples. Rank ms is for one request of "
        f"{results.settings['candidates']} candidates. Speeds are the ranker's alone, in CPU time.</p>",
        _table(main_table(results)),
        _pairs([(arm.name, _explained(arm)) for arm in results.arms], "key"),
    ]
    if chart := overlap_chart(results):
        parts.append(
            "<h2>How an index ages</h2><p>The exact top k is what the arm's current embeddings would pick "
            "from the current history. Hard SIM searches by category, so it does not aim at that.</p>"
        )
        parts.append(_wide(chart))
    if results.arms[0].by_history:
        parts.append(f"<h2>By history length</h2><p>AUC less fresh ETA's. {_COLOURS}</p>")
        parts.append(_table(history_table(results)))
    if results.matchers:
        parts.append(
            f"<h2>Matchers</h2><p>On {results.matchers[0].samples:,} sampled engagements with items new to "
            "their user. Coverage is the share of the catalog that any answer held.</p>"
        )
        parts.append(_table(matcher_table(results)))
        parts.append(_pairs([(matcher.name, matcher.label) for matcher in results.matchers], "key"))
    return "\n".join(parts) + "\n</html>\n"


def _explained(arm: ArmResult) -> str:
    return RANKERS[arm.ranker].description if arm.label == arm.name else arm.label


def _pairs(pairs: list[tuple[str, str]], kind: str) -> str:
    entries = "".join(f"<dt>{escape(term)}</dt><dd>{escape(text)}</dd>" for term, text in pairs)
    return f'<dl class="{kind}">{entries}</dl>'


def _table(table: Table) -> str:
    lines = ["".join(f"<th>{escape(name)}</th>" for name in table.header)]
    for row in table.rows:
        spare = len(table.header) - len(row)
        spans = [""] * (len(row) - 1) + [f' colspan="{spare + 1}"' if spare else ""]
        cells = zip(row, spans, strict=True)
        lines.append("".join(f'<td class="{c.verdict}"{span}>{escape(c.text)}</td>' for c, span in cells))
    return _wide("<table>" + "\n".join(f"<tr>{line}</tr>" for line in lines) + "</table>")


def _wide(content: str) -> str:
    return f'<div class="wide">{content}</div>'
