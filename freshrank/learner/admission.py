"""Which ids have rows in the learner's model. The catalog and the deletions outlast any model, on disk."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from freshrank.events import SKIP, Item
from freshrank.learner.join import Lesson
from freshrank.learner.model import Model
from freshrank.state.ids import action_code, stable_id
from freshrank.state.store import Store, named

_ITEM, _DELETED = named("item/"), named("deleted/")
_ITEMS_AT_ONCE = 512  # fewer than the least capacity, so that each finds a row


class Admission:
    def __init__(self, model: Model, store: Store) -> None:
        self._model, self._store = model, store

    def put_items(self, items: Sequence[Item]) -> None:
        for item in items:
            self._store.write(_ITEM + item.item.encode(), item)
        self._put_in_model(items)

    def delete_user(self, user: str) -> None:
        self._store.write(_DELETED + str(stable_id(user)).encode(), stable_id(user))
        self._model.forget_user(stable_id(user))

    def deleted_users(self) -> Iterator[int]:
        return self._store.read_all(_DELETED, int)

    def catch_up(self) -> None:
        """Bring a model from an earlier snapshot up to the present catalog and deletions."""
        self._put_in_model(self._store.read_all(_ITEM, Item))
        for user in self.deleted_users():
            self._model.forget_user(user)

    def describe_again(self) -> None:
        """Fill in what a catalog of an earlier format did not hold, for the items that have rows."""
        stored = self._store.read_all(_ITEM, Item)
        while some := list(islice(stored, _ITEMS_AT_ONCE)):
            rows = self._model.items.find(np.array([stable_id(item.item) for item in some]))
            kept, catalog = np.flatnonzero(rows), self._model.catalog
            catalog.describe(rows[kept], [some[i] for i in kept], catalog["tokens"][rows[kept]])
        self._model.catalog.lacks_details = False

    def admit(self, lessons: Sequence[Lesson]) -> None:
        """Give a row to every id in the lessons, and mark those that have one as used."""
        model, showings = self._model, [lesson.showing for lesson in lessons]
        model.next_turn()
        names = list(dict.fromkeys(showing.item for showing in showings))
        ids = np.array([stable_id(name) for name in names])
        rows = model.items.find(ids)
        model.admit("items", ids[rows > 0])
        tokens = model.tokens.keys[model.catalog["tokens"][rows]].ravel().tolist()
        model.admit("tokens", np.array(tokens + [token for showing in showings for token in showing.tokens]))
        if unknown := [names[i] for i in np.flatnonzero(rows == 0)]:
            model.put_items([self._stored(name) for name in unknown])
        model.admit("users", np.array([stable_id(showing.user) for showing in showings]))
        actions = {SKIP, *(action for showing in showings for action in showing.actions)}
        model.admit("actions", np.array([action_code(action) for action in actions]))

    def _stored(self, name: str) -> Item:
        return self._store.read(_ITEM + name.encode(), Item) or Item(name, {})

    def _put_in_model(self, items: Iterable[Item]) -> None:
        remaining = iter(items)
        while some := list(islice(remaining, _ITEMS_AT_ONCE)):
            self._model.next_turn()
            self._model.put_items(some)
