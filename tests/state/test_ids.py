from hypothesis import example, given
from hypothesis import strategies as st

from freshrank.state.ids import context_code, stable_id
from freshrank.state.many_ids import stable_ids


def test_a_context_is_the_same_from_a_file_and_from_a_flag():
    assert context_code({"tab": 1, "device": "iOS"}) == context_code({"device": "ios", "tab": "1"})
    assert context_code({"tab": 1}) not in (context_code({"tab": 2}), context_code(None))


@given(
    st.lists(st.text(st.characters(max_codepoint=127), max_size=130), min_size=1, max_size=7),
    st.sampled_from([1, 129, 300]),
)
@example(["", "x" * 128, "y"], 129)
@example(["a\0b", "\0"], 129)
@example(["x" * 129], 129)
@example(["帽子", "cap"], 129)
def test_many_ids_at_once_equal_each_alone(texts, count):
    texts = (texts * count)[:count]
    assert stable_ids(texts).tolist() == list(map(stable_id, texts))
