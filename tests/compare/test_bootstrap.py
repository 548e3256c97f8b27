import numpy as np
import pytest

from freshrank.compare.bootstrap import Bootstrap, difference
from freshrank.learner.metrics import auc, log_losses


def examples(seed=0, count=3000):
    random = np.random.default_rng(seed)
    labels = random.random(count) < 0.3
    return random.integers(-50, 50, count), labels, (labels + random.standard_normal(count)).round(1)


def test_each_draw_equals_the_metrics_of_its_users_examples_repeated():
    users, labels, logits = examples()
    bootstrap = Bootstrap(users, 1)
    metrics = bootstrap.metrics(users, labels, logits)
    for draw in 0, 1, 77:
        kept = np.arange(len(users)).repeat(bootstrap._weights[users + 50, draw])
        plain = {
            "auc": auc(labels[kept], logits[kept]),
            "user_auc": auc(labels[kept], logits[kept], users[kept]),
            "log_loss": log_losses(labels[kept], logits[kept]).mean(),
            "calibration": (1 / (1 + np.exp(-logits[kept]))).sum() / labels[kept].sum(),
        }
        assert {name: metrics[name][draw] for name in plain} == pytest.approx(plain)


def test_hit_at_3_counts_runs_of_ten_where_order_matters():
    users = np.array([1] * 14 + [2] * 3 + [3] * 5)
    labels = np.array([1, 0, 1, 0, 0, 0, 0, 0, 0, 1] + [0, 0, 1, 1] + [1, 0, 0] + [1] * 5, bool)
    hits = Bootstrap(users, 1).metrics(users, labels, -np.arange(22.0))["hit_at_3"]
    assert hits[0] == pytest.approx((2 + 1) / 6)


def test_equally_good_arms_seldom_get_a_verdict():
    users, labels, _ = examples()
    bootstrap = Bootstrap(users, 1)
    aucs = [
        bootstrap.auc(users, labels, labels + np.random.default_rng(n).normal(size=3000))
        for n in range(1, 201)
    ]
    verdicts = [difference(one, other).verdict for one, other in zip(aucs[::2], aucs[1::2], strict=True)]
    assert 88 <= verdicts.count("tie") < 100


def test_pairing_finds_a_gap_smaller_than_either_arms_own_interval():
    users, labels, logits = examples()
    bootstrap = Bootstrap(users, 1)
    plain, lifted = (bootstrap.metrics(users, labels, logits + lift * labels) for lift in (0.01, 0.11))
    gap = difference(lifted["auc"], plain["auc"])
    assert gap.verdict == "better" and gap.high - gap.low < plain["auc"].std()
    assert difference(lifted["log_loss"], plain["log_loss"], lower_is_better=True).verdict == "better"


def test_seeds_that_disagree_make_a_tie():
    users, labels, logits = examples()
    bootstrap = Bootstrap(users, 3)
    baseline = bootstrap.over_seeds([bootstrap.auc(users, labels, logits)] * 3)

    def verdict(*lifts):
        seeds = [bootstrap.auc(users, labels, logits + lift * labels) for lift in lifts]
        return difference(bootstrap.over_seeds(seeds), baseline).verdict

    assert (verdict(0.3, 0.2, 0.1), verdict(0.5, 0.3, -0.2)) == ("better", "tie")


def test_a_metric_without_data_has_no_difference():
    users, labels = np.arange(60), np.arange(60) % 2 == 0
    per_user = Bootstrap(users, 1).metrics(users, labels, np.arange(60.0))["user_auc"]
    assert difference(per_user, per_user) is None


def test_a_few_users_give_a_value_but_no_verdict():
    users, labels, logits = examples()
    bootstrap = Bootstrap(users % 3, 1)
    good, bad = (bootstrap.auc(users % 3, labels, sign * logits) for sign in (1, -1))
    assert good[0] > 0.7 and difference(good, bad) is None
