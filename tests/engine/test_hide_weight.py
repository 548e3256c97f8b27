from random import Random

from tests.engine.support import START, event, scores


def test_a_hide_after_a_click_does_not_raise_the_probability_of_engagement(open_engine):
    events, random = [], Random(0)
    for n in range(2400):
        item = random.choice(["bad", "plain"])
        actions = ["impression"] + (["click"] + ["hide"] * (item == "bad") if n % 2 else [])
        events += [event(f"u{n}", item, action, 30 * n + i) for i, action in enumerate(actions)]
    engine = open_engine(batch_size=64)
    engine.ingest(events)
    found = scores(engine.rank("newcomer", ["bad", "plain"], time=START + 72_000))
    assert found["bad"] < found["plain"] + 0.07
