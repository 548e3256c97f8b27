from random import Random

import numpy as np
import pytest

from freshrank.compare.experiment import Experiment
from freshrank.compare.paper import Samples
from freshrank.config import Settings
from freshrank.events import Event, FreshrankError
from freshrank.learner.model import Model
from freshrank.state.ids import stable_id
from tests.compare.logs import ITEMS, START, moods, source_of


def shoppers(loyal):
    """400 users with 8 clicks each: if `loyal`, among two items of their own; then a skip."""
    random, events = Random(0), []
    for user in range(400):
        liked, start = random.sample(ITEMS, 2) if loyal else ITEMS, START + random.randrange(10**6)
        events += [Event(f"u{user}", random.choice(liked).item, "click", start + n) for n in range(8)]
        events.append(Event(f"u{user}", "i0", "skip", start + 9))
    return sorted(events, key=lambda event: event.time)


def test_samples_follow_the_protocol(tmp_path):
    events, model = shoppers(loyal=False), Model(Settings())
    samples = Samples(source_of(tmp_path, events), model, np.random.default_rng(0))
    last = {stable_id(event.user): event for event in events if event.action == "click"}
    positives, negatives = (
        [model.catalog.names[r] for r in rows] for rows in (samples.positives, samples.negatives)
    )
    category = {item.item: item.attributes["category"] for item in ITEMS}

    assert positives == [last[user].item for user in samples.users]
    assert all(p != n and category[p] == category[n] for p, n in zip(positives, negatives, strict=True))
    assert len(set(negatives)) == len(ITEMS)
    assert (np.diff([last[user].time for user in samples.users]) >= 0).all()
    assert [(part[0], len(part)) for part in (samples.train, samples.validation, samples.test)] == [
        (0, 320),
        (320, 40),
        (360, 40),
    ]
    [batch] = samples.batches(samples.test)
    assert (batch.encoded.requests.lengths == 7).all()


@pytest.mark.parametrize(("loyal", "low", "high"), [(True, 0.85, 1), (False, 0.3, 0.7)])
def test_the_test_set_shows_a_signal_only_where_there_is_one(tmp_path, loyal, low, high):
    experiment = Experiment(
        source_of(tmp_path, shoppers(loyal)), Settings(batch_size=32), ["din"], "eta-paper"
    )
    results = experiment.results(experiment.measure())
    assert (results.settings["short_history"], results.settings["long_history"]) == (16, 256)
    assert results.examples == 80 and results.sampled_share == 1
    assert [low <= arm.auc <= high for arm in results.arms] == [True, True]


def test_the_protocol_says_what_a_log_lacks(tmp_path):
    with pytest.raises(FreshrankError, match="by category"):
        Experiment(source_of(tmp_path, moods(100), items=[]), Settings(), protocol="eta-paper")
    with pytest.raises(FreshrankError, match="needs 20 users"):
        Experiment(source_of(tmp_path, moods(100, 5)), Settings(), ["eta"], "eta-paper").measure()
