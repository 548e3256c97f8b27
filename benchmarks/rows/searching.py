"""MIND's index, on trained vectors: a search against an exact one, and a refresh against a graph's."""

import sys
from collections.abc import Iterator
from itertools import count, cycle

import faiss
import numpy as np
import torch

from benchmarks.bench import Bench
from benchmarks.curve import Point, curve
from benchmarks.lines import Line
from benchmarks.trials import Work
from benchmarks.vectors import model_of, trained
from benchmarks.workload import CACHE
from freshrank.learner.encoding import Encoder
from freshrank.retrieval.index import Index
from freshrank.serving.matching import Matcher

KEPT, LEAST_RECALL = 50, 0.95
_FETCHES = 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000
_ASKED = 100
_CHANGED, _GRAPH_SHARE, _GRAPH_LINKS = 10_000, 10, 16


class _Fetching:
    """An index that fetches `size` rows for each interest, or, while that is None, what it is asked to."""

    def __init__(self, index: Index) -> None:
        self._index, self.size, self.asked = index, None, 0

    def search(self, fingerprints: np.ndarray, k: int, *more: object) -> np.ndarray:
        self.asked = self.size or k
        return self._index.search(fingerprints, self.asked, *more)


def search(bench: Bench) -> Iterator[Line]:
    learned = trained(bench.scale.large)
    model, queries = model_of(learned.vectors), learned.interests[: bench.scale.of(_ASKED)]
    matcher, allowed = Matcher(model, Encoder(model)), model.items.keys != 0
    matcher.index = index = _Fetching(matcher.index)
    flat = faiss.IndexFlatIP(queries.shape[-1])
    flat.add(_unit(learned.vectors))

    @torch.inference_mode()
    def ours(interests: np.ndarray) -> np.ndarray:
        # With MIND as the only source, the matcher reads nothing of the request but its interests.
        return matcher.personal(None, torch.from_numpy(interests[None]), allowed, KEPT)[0][:KEPT]

    def exact(interests: np.ndarray) -> np.ndarray:
        return 1 + best_of(*flat.search(interests, KEPT))

    truths, points = list(map(exact, queries)), []
    sides = Work("ours", ours, cycle(queries)), Work("IndexFlatIP", exact, cycle(queries))
    brief = bench.briefly()
    for index.size in [None] if bench.profiles else [None, *_FETCHES]:
        default = index.size is None
        recall = float(np.mean([np.isin(truth, ours(q)) for truth, q in zip(truths, queries, strict=True)]))
        work = f"fetch {index.asked:,}{' (the default)' * default}: keeps {recall:.1%} of the top {KEPT}"
        line = bench.compare(work, *sides, 3) if default else brief.compare(work, *sides)
        line.details = {"fetch": index.asked, "recall": recall}
        if default:
            line.work = f"search {len(learned.vectors):,} items, {learned.picked:,} trained; {work}"
            line.details |= {name: getattr(learned, name) for name in ("picked", "events", "seconds")}
            line.fault = "" if recall >= LEAST_RECALL else f"keeps under {LEAST_RECALL:.0%}"
        points.append(Point(index.asked, line.ours, recall, default))
        if default:
            exact_ms = line.theirs
        yield line
    if exact_ms:
        file = CACHE / f"search-{len(learned.vectors)}.svg"
        title = f"Share of the exact top {KEPT} kept, of {len(learned.vectors):,} items (simulated data)"
        file.write_text(curve(title, points, exact_ms))
        print(f"  the curve is in {file}", file=sys.stderr)


def best_of(scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """From each interest's best rows [interests, k], the k best by their nearest interest."""
    ranked = rows.ravel()[np.argsort(-scores.ravel(), kind="stable")]
    return np.array(list(dict.fromkeys(ranked.tolist()))[: rows.shape[1]])


def refresh(bench: Bench) -> Iterator[Line]:
    vectors, random = trained(bench.scale.large).vectors, np.random.default_rng(0)
    model, changed = model_of(vectors), bench.scale.of(_CHANGED)
    table, index = model.matcher.items, Matcher(model, Encoder(model)).index
    nodes = len(vectors) // _GRAPH_SHARE

    def change(among: int) -> np.ndarray:
        rows = 1 + random.choice(among, changed, replace=False).astype(np.int32)
        table["vector"][rows] *= 1 + 0.1 * random.standard_normal((changed, table.dim), np.float32)
        return rows

    def ours(rows: np.ndarray) -> None:
        table.touch(rows)
        index.update(rows, table.fingerprints()[rows])

    # Each trial gets the graph as it was built, since it cannot remove what is added.
    graphs = ((_graph(vectors[:nodes]), _unit(table["vector"][change(nodes)])) for _ in count())
    yield bench.compare(
        f"hash {changed:,} changed vectors into an index of {len(vectors):,}",
        Work("ours", ours, (change(len(vectors)) for _ in count())),
        Work(f"IndexHNSWFlat of {nodes:,}, M {_GRAPH_LINKS}", lambda given: given[0].add(given[1]), graphs),
        100,
    )


def _graph(vectors: np.ndarray) -> faiss.Index:
    file = CACHE / f"graph-{len(vectors)}.faiss"
    if not file.exists():
        graph = faiss.IndexHNSWFlat(vectors.shape[1], _GRAPH_LINKS, faiss.METRIC_INNER_PRODUCT)
        graph.add(_unit(vectors))
        faiss.write_index(graph, str(file))
    return faiss.read_index(str(file))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
