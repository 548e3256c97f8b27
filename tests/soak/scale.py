"""A simulated crowd of any size, in which every user and every item appears."""

import numpy as np

START = 1_700_000_000
TASTES = 500
AT_ONCE = 5000
VISIT = 20


def catalog(items):
    """Batches of catalog entries."""
    for start in range(0, items, AT_ONCE):
        yield [
            {
                "item": f"item-{n}",
                "category": f"c{n % TASTES}",
                "brand": f"b{n % 20_011}",
                "price": 5 + n % 400,
            }
            for n in range(start, min(start + AT_ONCE, items))
        ]


def stream(users, items, count, first=0, late=False):
    """Batches of clicks and skips, 100 a second.

    Of every four, three sweep through the ids. In the fourth, a busy user meets an item of their taste.
    `late` events are a year old, so they are stored and not trained on. They come in visits of one user.
    """
    for start in range(first, first + count, AT_ONCE):
        numbers = np.arange(start, min(start + AT_ONCE, first + count))
        random, sweeps = np.random.default_rng(start), numbers % 4 != 0
        turns = numbers - numbers // 4
        who = np.where(sweeps, turns % users, users * random.random(len(numbers)) ** 3).astype(int)
        if late:
            who = random.integers(users, size=len(who))[np.arange(len(who)) // VISIT]
        liked = (items // TASTES * random.random(len(numbers)) ** 3).astype(int) * TASTES + who % TASTES
        what = np.where(sweeps, turns * 7919 % items, liked)
        clicked = random.random(len(numbers)) < np.where(sweeps, 0.2, 0.7)
        times = START + numbers / 100 - late * 365 * 86_400
        yield [
            {
                "user": f"user-{u}",
                "item": f"item-{i}",
                "action": "click" if c else "skip",
                "time": t,
                "id": str(n),
            }
            for u, i, c, t, n in zip(*(a.tolist() for a in (who, what, clicked, times, numbers)), strict=True)
        ]
