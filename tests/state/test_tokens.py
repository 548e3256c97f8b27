import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from freshrank.state.tokens import token_ids, tokens

scalars = st.text(max_size=40) | st.booleans() | st.integers(-(2**62), 2**62) | st.floats(-1e199, 1e199)


@given(st.dictionaries(st.text(min_size=1, max_size=4), scalars | st.lists(scalars, max_size=5), max_size=6))
def test_any_attributes_give_distinct_tokens_whatever_their_order(attributes):
    found = tokens(attributes, 8)
    assert len(set(found)) == len(found) <= 8
    assert found == tokens(dict(reversed(attributes.items())), 8)


def test_a_long_list_does_not_crowd_out_other_attributes():
    found = tokens({"a": [f"tag{n}" for n in range(50)], "z": "last", "category": "hats"}, 4)
    assert found == ["category=hats", "a=tag0", "z=last", "a=tag1"]


def test_near_prices_share_a_token_and_near_ids_do_not():
    assert tokens({"price": 300}, 1) == tokens({"price": 310}, 1) != tokens({"price": 3000}, 1)
    assert tokens({"shop_id": 300}, 1) != tokens({"shop_id": 310}, 1)


def test_near_content_vectors_share_more_tokens_than_far_ones():
    base, noise, far = np.random.default_rng(0).standard_normal((3, 32))
    own, near, other = (set(tokens({"v": v.tolist()}, 12)) for v in (base, base + 0.05 * noise, far))
    assert len(own & near) > len(own) / 2 > len(own & other)


def test_an_item_and_a_profile_never_share_a_token():
    assert token_ids("item", {"region": "north"}, 1) != token_ids("user", {"region": "north"}, 1)
