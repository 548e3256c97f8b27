from freshrank.state.ids import context_code


def test_a_context_is_the_same_from_a_file_and_from_a_flag():
    assert context_code({"tab": 1, "device": "iOS"}) == context_code({"device": "ios", "tab": "1"})
    assert context_code({"tab": 1}) not in (context_code({"tab": 2}), context_code(None))
