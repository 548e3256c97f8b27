"""Everything that is learned across users. The learner changes its copy; a worker's follows by deltas."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from freshrank.config import CONTROL, Settings
from freshrank.events import MAX_ACTION_NAMES, FreshrankError, Item
from freshrank.learner.placing import place
from freshrank.learner.sections import BySection, dump, joined
from freshrank.learner.split import Split, variant_prefix
from freshrank.learner.starting import Embedder, Starter, tables
from freshrank.models.blender import Blender
from freshrank.models.embedding import Embedding
from freshrank.models.mind import Mind
from freshrank.models.network import Network
from freshrank.models.ranker import RANKERS, Ranker
from freshrank.models.searches import HammingSearch, IndexedSearch, search_of
from freshrank.models.sizes import Sizes
from freshrank.state.catalog import ITEM_TOKENS, Catalog
from freshrank.state.counters import Counters
from freshrank.state.covisits import Covisits
from freshrank.state.ids import stable_id
from freshrank.state.table import Arrays, Section, Table
from freshrank.state.tokens import token_ids
from freshrank.state.vocabulary import Vocabulary


def padded(lists: Sequence[Sequence[int]], width: int) -> np.ndarray:
    """Lists of ids as one array, padded with 0."""
    array = np.zeros((len(lists), width), np.int64)
    for line, ids in zip(array, lists, strict=True):
        if ids:
            line[: len(ids)] = ids
    return array


def check_ranker(settings: Settings) -> None:
    for ranker in settings.ranker, *(variant.ranker for variant in settings.variants.values()):
        if ranker not in RANKERS:
            raise FreshrankError(f"unknown ranker {ranker}; choose from {', '.join(RANKERS)}")


class Model:
    def __init__(self, settings: Settings) -> None:
        check_ranker(settings)
        self.settings, self.version = settings, 0
        self.items, self.users = Vocabulary(settings.max_items), Vocabulary(settings.max_users)
        self.tokens, self.actions = Vocabulary(settings.max_tokens), Vocabulary(MAX_ACTION_NAMES + 1)
        self.catalog, self.counters, self.covisits = Catalog(), Counters(), Covisits(settings.max_triggers)
        sizes, random = Sizes(**settings.shape()), np.random.default_rng(settings.seed)
        self.matcher, self.blender, self.ranker = Mind(sizes, random), Blender(random), Ranker(sizes, random)
        self.rankers, self.split = {CONTROL: self.ranker}, Split(settings.variants)
        self._prefixes = {CONTROL: ""}
        for name, variant in settings.variants.items():
            self.rankers[name] = Ranker(replace(sizes, ranker=variant.ranker), random)
            self._prefixes[name] = variant_prefix(name, variant)

        self._spaces = {
            "items": self.items,
            "users": self.users,
            "tokens": self.tokens,
            "actions": self.actions,
        }
        self._counts: dict[str, Section] = {
            **self._spaces,
            "catalog": self.catalog,
            "counters.items": self.counters.items,
            "counters.overall": self.counters.overall,
            "covisits.vocabulary": self.covisits.vocabulary,
            "covisits.triggers": self.covisits.triggers,
            "covisits.cells": self.covisits.cells,
        }
        self._weights: dict[str, Section] = {}
        self._embeddings: dict[str, list[Embedding]] = defaultdict(list)
        embedders: list[Embedder] = [self.matcher, *self.rankers.values()]
        self._embeddings["tokens"] += [one.items.centres for one in embedders]
        networks: dict[str, Network] = {"matcher": self.matcher, "blender": self.blender}
        networks |= {f"{self._prefixes[name]}ranker": ranker for name, ranker in self.rankers.items()}
        for name, network in networks.items():
            self._weights |= {f"{name}.{part}": section for part, section in network.sections().items()}
            for embedding in network.embeddings.values():
                self._embeddings[embedding.space].append(embedding)
        for space, vocabulary in self._spaces.items():
            vocabulary.on_drop += [embedding.reset for embedding in self._embeddings[space]]
        self.items.on_drop += [self.catalog.erase, self.counters.forget, self.covisits.forget_items]
        self.tokens.on_drop.append(self.catalog.forget_tokens)

        self._starter = Starter(
            settings.seed, self._spaces, self.catalog, self.matcher, [*self.rankers.values()]
        )
        self._attached: dict[str, Embedder] = {}
        self._searches: list[IndexedSearch] = []
        self.searches: dict[str, IndexedSearch] = {}  # by variant, for those that have an index
        for name, ranker in self.rankers.items():
            prefix = self._prefixes[name]
            if search := self._connect(ranker):
                self.searches[name] = search
                # With the counts, which are never held back: a row that changed hands must lose its entry.
                self._counts |= {
                    f"{prefix}index.{key}": part for key, part in search.index.sections().items()
                }
            if ranker.pool:
                # It holds rows too, and going back to earlier weights must not bring back a deleted user's.
                self._weights = {key: part for key, part in self._weights.items() if part is not ranker.pool}
                self._counts[f"{prefix}pool"] = ranker.pool
        if settings.variants:
            self._counts[f"split.{'.'.join(sorted(settings.variants))}"] = self.split

    def variant_of(self, user: str) -> tuple[str, Ranker]:
        """The variant that serves a user. An anonymous visitor has no id, and gets the control."""
        name = self.split.variant_of(stable_id(user)) if user else CONTROL
        return name, self.rankers[name]

    @property
    def lists_actions(self) -> bool:
        """Whether some ranker's index needs to know whose actions a request holds, and which."""
        return any(search.lists_actions for search in self._searches)

    def attach(self, name: str, ranker: Embedder) -> None:
        """Let one more network's tables follow the vocabularies. It stays out of deltas and snapshots."""
        if name in self._attached:
            raise FreshrankError(f"a ranker named {name} is attached already")
        self._attached[name] = ranker
        place(self.settings, ranker)
        if isinstance(ranker, Ranker):
            self._connect(ranker)
        for space, vocabulary in self._spaces.items():
            vocabulary.on_drop += [table.reset for table in tables(ranker, space)]
        self._starter.others.append(ranker)
        self._starter.start_every_row(ranker)

    def start_new_variants(self, stored: Settings) -> None:
        """After loading a snapshot that was written with the `stored` settings."""
        for name in self.settings.variants.keys() - self.settings.variants_kept_from(stored):
            self._starter.start_every_row(self.rankers[name])

    def next_turn(self) -> None:
        for vocabulary in self._spaces.values():
            vocabulary.next_turn()
        for ranker in self._attached.values():
            if type(search_of(ranker)) is not HammingSearch:
                ranker.items.fingerprints()  # nothing else would empty its list of rows to hash

    def admit(self, space: str, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ids' rows, and the new ones among them, which get starting vectors."""
        rows, new = self._spaces[space].admit(ids)
        self._starter.start(space, new)
        return rows, new

    def put_items(self, items: Sequence[Item]) -> None:
        entries = list({item.item: item for item in items}.values())
        described = [token_ids("item", item.attributes, ITEM_TOKENS) for item in entries]
        tokens, _ = self.admit("tokens", padded(described, ITEM_TOKENS))
        rows, new = self.admit("items", np.array([stable_id(item.item) for item in entries], np.int64))
        placed = np.flatnonzero(rows)
        self.catalog.describe(rows[placed], [entries[i] for i in placed], tokens[placed])
        self.counters.start(new)
        self._starter.place_items(new)

    def forget_user(self, user: int) -> None:
        rows = self.users.find(np.array([user]))
        if rows[0]:
            self.users.drop(rows)
        for search in self._searches:
            search.index.postings.put(user)

    def changes(self, weights: bool = True) -> Arrays:
        """What changed since the last call. Weights that are left out stay due."""
        sections = self._counts | self._weights if weights else self._counts
        parts = {name: section.changes() for name, section in sections.items()}
        if not weights:
            # A row that changed hands must not be served with its last owner's vector.
            for name, section in self._weights.items():
                if isinstance(section, Embedding) and (moved := parts.get(section.space)):
                    parts[name] = section.blanks(moved["rows"])
        return joined(parts)

    def forget_changes(self) -> None:
        """For when a snapshot will carry them."""
        for section in (self._counts | self._weights).values():
            section.changes()

    def dump(self) -> Arrays:
        return dump(self._counts | self._weights)

    def load(self, arrays: Mapping[str, np.ndarray], version: int, for_training: bool = True) -> None:
        """Take in a delta, or, into a new model, a snapshot."""
        BySection(arrays, for_training).load_into(self._counts | self._weights)
        for space, vocabulary in self._spaces.items():
            for embedding in self._embeddings[space]:
                embedding.grow(vocabulary.size)
        self.version = version

    def reserve(self, delta: Arrays) -> None:
        """Make room for a delta's new rows. Queries may go on meanwhile, as they may not during `load`."""
        for name, section in (self._counts | self._weights).items():
            if isinstance(section, Table) and (rows := delta.get(f"{name}/rows")) is not None:
                section.reserve(int(rows[-1]) + 1)

    def restore_weights(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Take the weights of this model's earlier snapshot. Counts stay; ids admitted since start anew."""
        parts, started = BySection(arrays), {}
        for name, section in self._weights.items():
            section.load(parts[name])
        for space, vocabulary in self._spaces.items():
            keys, earlier = vocabulary.keys, parts[space]["key"]
            moved = np.flatnonzero(keys != np.pad(earlier, (0, len(keys) - len(earlier))))
            for embedding in self._embeddings[space]:
                embedding.reset(moved)
            started[space] = moved[keys[moved] != 0]
            self._starter.start(space, started[space])
        self._starter.place_items(started["items"])

    def _connect(self, ranker: Ranker) -> IndexedSearch | None:
        ranker.connect(self._spaces, self.catalog)
        search = search_of(ranker)
        if not isinstance(search, IndexedSearch):
            return None
        search.connect(self.items, self.catalog)
        self._searches.append(search)
        return search
