"""The searches of the long history, for one candidate at a time."""


def padded(places, k):
    return places + [-1] * (k - len(places))


def by_product(vectors, history, eligible, candidate, k):
    """The places of the k largest inner products, in order. A tie goes to the earlier place."""
    places = [place for place in range(len(history)) if eligible[place]]
    products = {
        place: sum(
            float(a) * float(b) for a, b in zip(vectors[history[place]], vectors[candidate], strict=True)
        )
        for place in places
    }
    return padded(sorted(sorted(places, key=lambda place: -products[place])[:k]), k)


def by_category(categories, eligible, wanted, k):
    return padded([p for p, category in enumerate(categories) if eligible[p] and category == wanted][:k], k)
