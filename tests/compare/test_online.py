from random import Random

import numpy as np
import pytest
from msgspec import structs

from freshrank import Engine
from freshrank.compare.experiment import Experiment
from freshrank.config import Settings
from freshrank.events import FreshrankError
from freshrank.learner.metrics import auc
from tests.compare.logs import ITEMS, moods, source_of, with_impressions

SMALL = {"short_history": 4, "top_k": 4}
ARMS = [
    "lag@12h",
    "lag@1s",
    "batch@12h",
    "batch@1s",
    "eta-stale@12h",
    "eta-stale@1s",
    "sim-soft",
    "sim-soft@12h",
]


def compare(folder, events, arms, **settings):
    experiment = Experiment(source_of(folder, events), Settings(**SMALL | settings), arms)
    [run] = experiment.measure()
    results = experiment.results([run])
    return run, results, {arm.name: arm for arm in results.arms}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return compare(tmp_path_factory.mktemp("planted"), moods(), ARMS, join_window=0)


def test_all_arms_score_the_same_examples(planted):
    run, _, _ = planted
    counted = moods()[-len(run.labels) :]
    assert 0.75 < len(counted) / len(moods()) <= 0.8
    assert run.labels.tolist() == [event.action == "click" for event in counted]
    assert {name: len(logits) for name, logits in run.logits.items()} == dict.fromkeys(
        ["eta", *ARMS], len(counted)
    )


def test_an_examples_length_is_its_users_earlier_actions(planted):
    run, events = planted[0], moods()
    assert run.lengths[-1] == sum(event.user == events[-1].user for event in events[:-1])


def test_a_planted_difference_is_found_and_said(planted):
    _, results, arms = planted
    gap = arms["lag@12h"].against_eta["auc"]
    assert gap.verdict == "worse" and gap.high < -0.1
    assert arms["lag@12h"].against_eta["log_loss"].verdict == "worse"
    assert any("AUC (lag@12h)" in finding.answer for finding in results.conclusion)


@pytest.mark.parametrize("name", ["lag@1s", "batch@1s"])
def test_an_arm_refreshed_before_every_batch_is_eta_and_ties(planted, name):
    run, _, arms = planted
    np.testing.assert_allclose(run.logits[name], run.logits["eta"], atol=1e-4)
    assert arms[name].against_eta["auc"].verdict == "tie"


@pytest.mark.parametrize("name", ["batch@12h", "eta-stale@12h"])
def test_a_stale_arm_scores_otherwise_and_is_refreshed_on_schedule(planted, name):
    run, _, arms = planted
    assert np.abs(run.logits[name] - run.logits["eta"]).max() > 0.01
    assert arms[name].refreshes == 3  # at 12, 24 and 36 of the log's 40 hours


def test_overlap_is_whole_for_an_exact_search_and_falls_with_age(planted):
    arms = planted[2]
    young, *_, old = arms["sim-soft@12h"].overlap_by_age
    assert arms["sim-soft"].overlap == 1
    assert young.age < old.age and young.overlap > old.overlap


def test_matchers_answer_the_same_sample(planted):
    run, results, _ = planted
    assert [matcher.name for matcher in results.matchers] == ["mind", "mind@1h", "youtube", "blend"]
    assert len({tuple(matches.users) for matches in run.matches.values()}) == 1
    # All 40 items fit in one answer, so each must find every one.
    assert {matcher.recall for matcher in results.matchers} == {1}


LOGS = {
    "skips": lambda: moods(500),
    "impressions": lambda: with_impressions(moods(900)),
    "clicks alone": lambda: [event for event in moods(700) if event.action == "click"],
}


@pytest.mark.parametrize(
    ("log", "ranker"), [("skips", "sim-hard"), ("impressions", "eta-transact"), ("clicks alone", "eta")]
)
def test_an_arm_scores_as_an_engine_with_its_ranker(tmp_path, log, ranker):
    events, settings = LOGS[log](), {"seed": 3, "time_mask": 30, "rebuild_every": 0, "join_window": 200}
    run, results, _ = compare(tmp_path, events, ["lag@5m", "eta-short", ranker], **settings)
    with Engine(tmp_path / "engine", ranker=ranker, **SMALL | settings) as engine:
        engine.put_items(ITEMS)
        engine.ingest(events)
        engine.flush()
        users, labels, logits = engine._embedded.learner.progress.latest(len(run.labels))
    assert len(labels) > 300
    np.testing.assert_array_equal(run.users, users)
    np.testing.assert_array_equal(run.labels, labels)
    np.testing.assert_allclose(run.logits[ranker], logits, atol=1e-5)
    assert any("against sampled" in note for note in results.notes) == (log == "clicks alone")


def test_shuffled_labels_give_an_auc_of_a_half(tmp_path):
    events = moods()
    actions = Random(1).sample([event.action for event in events], len(events))
    events = [structs.replace(event, action=action) for event, action in zip(events, actions, strict=True)]
    run, results, _ = compare(tmp_path, events, ["sim-hard@6h", "batch@6h", "lag@6h"])
    for arm in results.arms:
        assert arm.auc == pytest.approx(0.5, abs=0.04)
        assert arm.auc == pytest.approx(auc(run.labels, run.logits[arm.name]))


def test_a_log_with_nothing_to_tell_apart_is_refused(tmp_path):
    skips = [structs.replace(event, action="skip") for event in moods(40)]
    with pytest.raises(FreshrankError, match="both engagements and negatives"):
        compare(tmp_path, skips, ["eta"])
