"""Extra rankers on one model, each with an index of its own."""

import numpy as np

from freshrank.config import Settings
from freshrank.events import Item
from freshrank.learner.model import Model
from freshrank.models.ranker import Ranker
from freshrank.models.searches import search_of
from freshrank.models.sizes import Sizes
from freshrank.state.history import ACTION
from freshrank.state.ids import CLICK_CODE, stable_id
from tests.sim.support import CATALOG, ITEMS, SIZES, request, rows_of


def shop(**settings):
    model = Model(Settings(ranker="eta", **SIZES | settings))
    model.put_items([Item(item["item"], {"category": item["category"]}) for item in CATALOG])
    return model


def attach(model, name, ranker):
    ranker = Ranker(Sizes(**model.settings.shape() | {"ranker": ranker}), np.random.default_rng(0))
    model.attach(name, ranker)
    return ranker


def test_attached_rankers_follow_the_vocabularies_and_change_nothing_else():
    model, alone = shop(max_items=1024), shop(max_items=1024)
    one, other = attach(model, "one", "sim-soft"), attach(model, "other", "full-attention")
    first = one.items["vector"][rows_of(model, ITEMS)[0]]
    alike = first @ first.T
    same = np.equal.outer(np.arange(30) % 3, np.arange(30) % 3)
    assert alike[same].mean() > 2 * abs(alike[~same].mean()) > 0
    one.item_biases["vector"][1:] = 1
    for each in model, alone:
        for start in range(0, 1200, 400):
            each.next_turn()
            each.put_items([Item(f"more{n}", {}) for n in range(start, start + 400)])
    assert not rows_of(model, ITEMS).any() and not one.item_biases["vector"][: model.items.size].any()
    assert np.array_equal(one.items["vector"], other.items["vector"])
    assert one.items["vector"][np.flatnonzero(model.items.keys)].any(axis=1).all()
    for ours, theirs in (model.dump(), alone.dump()), (model.changes(), alone.changes()):
        assert ours.keys() == theirs.keys() and all(np.array_equal(ours[k], theirs[k]) for k in ours)


def test_each_ranker_sees_its_own_build_of_the_same_request():
    model = shop()
    fresh, stale, soft = (
        attach(model, f"arm{n}", f"sim-{k}") for n, k in enumerate(["hard", "hard", "soft"])
    )
    actions = np.array([(n, stable_id(item), CLICK_CODE, 0, n) for n, item in enumerate(ITEMS)], ACTION)
    for ranker, known in (stale, 15), (soft, 30):
        search_of(ranker).rebuild(ranker.items, known, {stable_id("ann"): actions[:known]})
    inputs = request(model, "ann", actions), rows_of(model, ["i0", "i1"])
    # Place 0 is i27.
    assert search_of(fresh).places(fresh.items, *inputs).tolist() == [[[0, 3, 6], [2, 5, 8]]]
    assert search_of(stale).places(stale.items, *inputs).tolist() == [[[15, 18, 21], [14, 17, 20]]]
    built = search_of(soft).places(soft.items, *inputs)
    assert np.array_equal(built, search_of(soft).exact(soft.items, *inputs))
    soft.items["vector"][inputs[1]] *= -1
    assert np.array_equal(built, search_of(soft).places(soft.items, *inputs))
    assert not np.array_equal(built, search_of(soft).exact(soft.items, *inputs))
