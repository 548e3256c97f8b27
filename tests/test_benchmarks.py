"""The benchmarks' arithmetic and workload. Nothing here needs a peer or judges a speed."""

from pkgutil import resolve_name
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks import run
from benchmarks.bench import Bench
from benchmarks.curve import Point, curve
from benchmarks.lines import Line, as_rate, paired
from benchmarks.rows.searching import best_of
from benchmarks.trials import Work, alternate
from benchmarks.wide.__main__ import GROUPS
from benchmarks.workload import Scale
from benchmarks.world import World

TINY = Scale(small=500, large=1000, trained=40, rounds=1, seconds=0, share=0.005)


def test_the_sides_take_turns_and_swap_who_goes_first():
    calls = []
    sides = [Work(name, calls.append, iter(name * 9)) for name in "ab"]
    assert alternate(sides, 3, 0, len) == [[1, 1, 1], [1, 1, 1]]
    assert "".join(calls) == "ab" + "ab" + "ba" + "ab"


def test_a_ratio_is_of_pairs_so_a_slow_spell_cancels():
    line = paired("work", "peer", ours=[1, 2, 2], theirs=[4, 8, 2], target=3)
    assert (line.ratio, line.spread, line.holds) == (4, (1, 4), True)
    assert (as_rate(line, 100, "events/s").ours, line.theirs) == (50, 25)


@pytest.mark.parametrize(
    ("line", "holds"),
    [
        (paired("", "", [2], [5], target=3), False),
        (paired("", "", [5], [4], target=1.5, at_most=True), True),
        (paired("", "", [5], [2], target=1.5, at_most=True), False),
        (Line("", 60, target=50, at_most=True), False),
        (Line("", 1, ratio=9, target=3, fault="too little recall"), False),
        (Line("", 1, ratio=9), None),
    ],
)
def test_whether_a_target_holds(line, holds):
    assert line.holds is holds


def test_a_short_stream_reaches_nearly_all_items_and_keeps_to_tastes():
    world, users = World(10_000, users=320), np.arange(320)
    picks = np.stack([world.picks(users) for _ in range(50)], 1)
    counts = np.bincount(picks.ravel(), minlength=10_000)
    assert (counts > 0).mean() > 0.95 and counts.max() > 20 * np.median(counts)
    assert (world.cluster_of[picks][:, :, None] == world.tastes[:, None]).any(2).all()


def test_the_exact_top_is_by_the_nearest_interest():
    scores = np.random.default_rng(0).random((4, 30))
    rows = np.argsort(-scores, axis=1)[:, :10]
    found = best_of(np.take_along_axis(scores, rows, 1), rows)
    assert found.tolist() == np.argsort(-scores.max(0))[:10].tolist()


def test_the_curve_keeps_its_points_in_the_picture():
    points = [Point(100, 0.7, 0.42, False), Point(1500, 6, 0.97, True)]
    dots = ElementTree.fromstring(curve("recall", points, exact_ms=50)).findall("{*}circle")
    xs, ys = ([float(dot.get(name)) for dot in dots] for name in ("cx", "cy"))
    assert 0 < xs[0] < xs[1] < xs[2] < 640 and 340 > ys[0] > ys[1] > ys[2] > 0


def test_every_row_and_group_can_be_loaded():
    names = [f"rows.{row}" for row in run.ROWS.values()] + [f"wide.{group}" for group in GROUPS.values()]
    assert all(callable(resolve_name(f"benchmarks.{name}")) for name in names)


def test_a_row_runs_through_the_real_learner():
    (line,) = run.measure(Bench("delta", TINY))
    assert line.ratio == pytest.approx(line.ours / line.theirs)
    assert "1,000 items" in line.work and "500 items" in line.against
