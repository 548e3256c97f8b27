import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from freshrank.compare.experiment import Experiment
from freshrank.compare.measurements import Costs, Measurements
from freshrank.compare.report import write_report
from freshrank.config import Settings
from tests.compare.logs import moods, source_of

HOSTILE = "<img src=x onerror=alert(1)>&|.csv"


def results_with(folder, skills, **options):
    """Made-up scores: each arm's logit is its skill times the label, plus noise that all arms share."""
    random = np.random.default_rng(0)
    source = source_of(folder, moods(), items=[], **options)
    experiment = Experiment(source, Settings(), [*skills, "sim-hard"])
    users, lengths, labels = (
        random.integers(50, size=4000),
        random.integers(90, size=4000),
        random.random(4000) < 0.4,
    )
    noise = random.standard_normal(4000)
    logits = {name: noise + skill * labels for name, skill in skills.items()}
    costs = {name: Costs(10, 0.1, 1, [0.001], [(0, 0.9), (3000, 0.5)]) for name in skills}
    return experiment.results([Measurements(users, labels, lengths, np.zeros(4000, bool), logits, costs)])


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    skills = {"eta": 1, "sim-soft": 1.2, "sim-soft@1h": 1, "full-attention": 1, "lag@1h": 0.2}
    write_report(results_with(folder, skills, name=HOSTILE, simulated=True), folder)
    return folder


@pytest.mark.parametrize(
    ("skill", "best", "helps"),
    [
        (0.5, "It beats every other", "Yes."),
        (1, "no clear winner", "Not measurably."),
        (2, "ETA loses to", "No."),
    ],
)
def test_the_conclusion_follows_the_result(tmp_path, skill, best, helps):
    first, long_history, untested = results_with(tmp_path, {"eta": 1, "eta-short": skill}).conclusion
    assert best in first.answer and long_history.answer.startswith(helps)
    assert untested.answer == "sim-hard: the log's items have no categories."


def test_staleness_is_judged_against_the_same_search_kept_fresh(written):
    arms = {arm["name"]: arm for arm in json.loads((written / "results.json").read_text())["arms"]}
    assert arms["sim-soft@1h"]["against_eta"]["auc"]["verdict"] == "tie"
    assert arms["sim-soft@1h"]["against_fresh"]["verdict"] == "worse"


@pytest.mark.parametrize("name", ["report.html", "chart.svg", "table.md"])
def test_the_logs_name_is_escaped_and_simulated_data_are_marked(written, name):
    text = (written / name).read_text()
    assert not re.search(r"(?<!\\)<img", text)
    assert "onerror" in text and "simulated data" in text


def test_the_page_fetches_nothing_and_the_chart_stands_alone(written):
    page = (written / "report.html").read_text()
    assert re.findall(r"\w+://[^\"]+|<script|<link|url\(", page) == ["http://www.w3.org/2000/svg"] * 2
    assert "ETA, history updated every 1h" in ElementTree.parse(written / "chart.svg").getroot().itertext()


def test_markdown_rows_are_equally_wide(written):
    rows = [line for line in (written / "table.md").read_text().splitlines() if line.startswith("|")]
    assert len(rows) == 8 and len({row.count("|") for row in rows}) == 1
    assert "not applicable" in rows[-1]


_MEASURE = """<script>
const outside = [...document.querySelectorAll("svg text")].filter(text => {
  const own = text.getBoundingClientRect(), chart = text.ownerSVGElement.getBoundingClientRect();
  return own.left < chart.left || own.right > chart.right || own.bottom > chart.bottom;
});
const wide = document.documentElement.scrollWidth > innerWidth;
const counts = ["svg", "img"].map(tag => document.querySelectorAll(tag).length);
document.body.textContent = JSON.stringify([outside.map(text => text.textContent), wide, ...counts]);
</script>"""


def test_in_a_browser_nothing_is_cut_off(written):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not browser:
        pytest.skip("no Chromium found")
    # The page forbids scripts, so the copy that measures itself goes without that policy.
    page = re.sub("<meta http-equiv[^>]*>", "", (written / "report.html").read_text())
    (written / "measured.html").write_text(page + _MEASURE)
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --window-size=1100,900"
    command = [browser, *flags.split(), f"--user-data-dir={written / 'profile'}", "--dump-dom"]
    dom = subprocess.run(
        [*command, (written / "measured.html").as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    assert json.loads(re.search("<body>(.*)", dom)[1].partition("</body>")[0]) == [[], False, 2, 0]
