import pytest
from msgspec import structs

from freshrank.compare.arms import choose_arms
from freshrank.compare.experiment import Experiment
from freshrank.compare.intervals import Schedule
from freshrank.config import DAY, Settings
from freshrank.events import FreshrankError
from freshrank.models.recipes import RANKERS
from tests.compare.logs import STEP, moods, source_of, with_impressions


def names(*wanted, **options):
    return [arm.name for arm in choose_arms(wanted, Settings(), 30 * DAY, **options)]


def test_the_default_arms_of_a_months_log():
    assert names() == [
        *("eta", "eta-stale@1d", "sim-hard", "sim-hard@1d", "sim-hard@3d", "sim-soft", "sim-soft@1d"),
        *("sim-soft@3d", "full-attention", "eta-short", "eta-transact", "batch@1d", "lag@1d"),
    ]


def test_eta_leads_and_each_arm_comes_once():
    assert names("sim-hard@24h", "eta@1d", "sim-hard@1d", "eta-stale", "eta") == [
        "eta",
        "sim-hard@1d",
        "eta-stale@1d",
    ]


def test_all_holds_every_ranker():
    assert {name.partition("@")[0] for name in names("all")} == {*RANKERS, "batch", "lag"}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("etta", "unknown arm"),
        ("transact@1d", "takes no interval"),
        ("lag@soon", "bad interval"),
        ("lag@0s", "bad"),
    ],
)
def test_a_bad_arm_is_named(name, message):
    with pytest.raises(FreshrankError, match=message):
        names(name)


def test_an_offline_protocol_refuses_intervals():
    with pytest.raises(FreshrankError, match="leave out lag@1d"):
        names("lag", offline=True)


def test_stray_times_do_not_stretch_the_span(tmp_path):
    first, *events, last = moods(1000)
    strays = [structs.replace(first, time=0), *events, structs.replace(last, time=4e9)]
    assert source_of(tmp_path, strays).span == pytest.approx(1000 * STEP, rel=0.01)


def test_a_schedule_is_due_once_in_each_interval():
    schedule = Schedule(10)
    assert [time for time in (3, 9, 10, 8, 19, 45, 49, 50) if schedule.due(time)] == [3, 10, 45, 50]


def test_a_limit_keeps_the_first_events(tmp_path):
    source = source_of(tmp_path, moods(100), limit=30)
    assert source.events == 30 and list(source.parts())[-1] == moods(30)


def test_an_impression_and_its_outcome_are_one_action(tmp_path):
    assert source_of(tmp_path, with_impressions(moods(500))).lengths.sum() == 500


def test_searches_do_not_apply_to_short_histories(tmp_path):
    experiment = Experiment(source_of(tmp_path, moods(2400, users=100)), Settings())
    assert [arm.ranker for arm in experiment.arms] == ["eta", "eta-short", "eta-transact", "eta", "eta"]
    assert len(experiment.not_applicable) == 8
    assert all("exceeds k = 16" in arm.reason for arm in experiment.not_applicable)


def test_hard_sim_does_not_apply_without_categories(tmp_path):
    experiment = Experiment(source_of(tmp_path, moods(), items=[]), Settings(), ["sim-hard@1h", "sim-soft"])
    [arm] = experiment.not_applicable
    assert (arm.name, arm.reason) == ("sim-hard@1h", "the log's items have no categories")
    assert [arm.name for arm in experiment.arms] == ["eta", "sim-soft"]
