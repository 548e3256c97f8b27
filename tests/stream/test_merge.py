from hypothesis import given
from hypothesis import strategies as st

from freshrank.events import Event
from freshrank.stream.kafka.merge import LOOKAHEAD, Merge
from freshrank.stream.kafka.replay import paced


def merged(partitions, random):
    """Hands over the partitions' times in random bursts, as Kafka does; returns (partition, time) pairs."""
    merge, unread, out = Merge(), {name: list(times) for name, times in enumerate(partitions) if times}, []
    while unread:
        name = random.choice(list(unread))
        burst = random.randint(1, 3 * LOOKAHEAD)
        for time in unread[name][:burst]:
            merge.add(name, (name, time), None if time is None else (time,))
        unread[name] = unread[name][burst:]
        if not unread[name]:
            del unread[name]
        while (chosen := merge.choose(unread)) is not None:
            out.append(merge.pop(chosen))
    assert len(merge) == 0
    return out


def spread(random, count, partitions):
    shares = [random.random() ** 3 + 0.01 for _ in range(partitions)]
    logs = [[] for _ in shares]
    for time in range(count):
        random.choices(logs, shares)[0].append(time)
    return logs


RANDOMS = st.randoms(use_true_random=True)


@given(RANDOMS, st.integers(1, 6))
def test_sorted_partitions_come_out_sorted_whatever_the_bursts(random, partitions):
    assert [time for _, time in merged(spread(random, 1000, partitions), random)] == list(range(1000))


@given(st.lists(st.lists(st.none() | st.integers(0, 50), max_size=200), max_size=4), RANDOMS)
def test_each_partition_keeps_its_own_order_and_loses_nothing(partitions, random):
    out = merged(partitions, random)
    assert [[time for name, time in out if name == one] for one in range(len(partitions))] == partitions


@given(RANDOMS, st.sampled_from([10**9, None]))
def test_far_future_and_timeless_entries_hold_up_nothing(random, odd):
    logs = spread(random, 1000, 4)
    for log in logs:
        for place in 0, random.randint(0, len(log)):
            log.insert(place, odd)
    assert [time for _, time in merged(logs, random) if time != odd] == list(range(1000))


@given(RANDOMS)
def test_a_far_past_time_drags_only_its_lookahead_forward(random):
    logs = [list(range(0, 2000, 2)), list(range(1, 2000, 2))]
    logs[0].insert(random.randint(0, 1000), -1)
    times = [time for _, time in merged(logs, random) if time >= 0]
    assert max(time - place for place, time in enumerate(times)) <= LOOKAHEAD


def test_a_paced_replay_sends_each_event_at_its_turn():
    now = [100.0]

    def sleep(seconds):
        now[0] += seconds

    batches = [[Event("u", "i", "click", time) for time in times] for times in ([50, 50, 70], [70, 110])]
    sent = [(now[0], event.time) for part in paced(batches, 10, lambda: now[0], sleep) for event in part]
    assert sent == [(100, 50), (100, 50), (102, 70), (102, 70), (106, 110)]
