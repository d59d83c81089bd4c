"""The kinds of thing that --store may name. None of their libraries is imported."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from icltools.core.errors import UserError
from icltools.core.jsonl import Record

Rows = Mapping[str, Record]
"""By their ids, and in the store's own keys."""


def _by_place(rows: Iterable[Any]) -> Rows:
    return {str(place): dict(row) for place, row in enumerate(rows)}


class OwnStore:
    """An object with `add(rows)` and `remove(ids)`. It can be read if it is iterable."""

    outlives_the_process = True

    def __init__(self, store: Any) -> None:
        self.store = store

    def read(self, most: int) -> Rows:
        return _by_place(islice(self.store, most) if isinstance(self.store, Iterable) else ())

    def add(self, rows: Rows) -> None:
        self.store.add([{**row, "id": identity} for identity, row in rows.items()])

    def remove(self, ids: Sequence[str]) -> None:
        self.store.remove(list(ids))

    def still_has(self, ids: Sequence[str]) -> list[str]:
        """As far as it can tell."""
        return []


class PlainList(OwnStore):
    outlives_the_process = False

    def __init__(self, store: Any) -> None:
        super().__init__(store)
        self._added: dict[str, Any] = {}

    def add(self, rows: Rows) -> None:
        self._added |= rows
        self.store.extend(rows.values())

    def remove(self, ids: Sequence[str]) -> None:
        self.store[:] = [self.store[place] for place in self._places_to_keep(self.store, ids)]

    def _places_to_keep(self, rows: Sequence[Any], ids: Sequence[str]) -> list[int]:
        """By identity, since an honest row may equal one that was added."""
        added = {id(self._added[identity]) for identity in ids if identity in self._added}
        return [place for place, row in enumerate(rows) if id(row) not in added]


class DspyNeighbours(PlainList):
    """DSPy's `KNN`, which has a vector for each row of its `trainset`."""

    def read(self, most: int) -> Rows:
        return _by_place(example.items() for example in self.store.trainset[:most])

    def add(self, rows: Rows) -> None:
        knn, first = self.store, self.store.trainset[0]
        inputs = list(first.inputs().keys())
        examples = {identity: first.copy(**row).with_inputs(*inputs) for identity, row in rows.items()}
        texts = [" | ".join(f"{key}: {row[key]}" for key in inputs) for row in rows.values()]
        vectors = knn.embedding(texts).astype(np.float32)
        self._added |= examples
        self._set([*knn.trainset, *examples.values()], np.concatenate([knn.trainset_vectors, vectors]))

    def remove(self, ids: Sequence[str]) -> None:
        kept = self._places_to_keep(self.store.trainset, ids)
        self._set([self.store.trainset[place] for place in kept], self.store.trainset_vectors[kept])

    def _set(self, examples: list[Any], vectors: np.ndarray) -> None:
        """In one step, so that no interrupt parts the two."""
        vars(self.store).update(trainset=examples, trainset_vectors=vectors)


class LangChainSelector(OwnStore):
    """Its own `add_example` gives an id only afterwards, which is too late for a run that is killed."""

    def read(self, most: int) -> Rows:
        """A vector store has no way to list its rows but a search."""
        vectors, options = self.store.vectorstore, self.store.vectorstore_kwargs or {}
        found = vectors.similarity_search("example", k=most, **options)
        return {document.id or str(place): document.metadata for place, document in enumerate(found)}

    def add(self, rows: Rows) -> None:
        texts = [self.store._example_to_text(row, self.store.input_keys) for row in rows.values()]
        given = self.store.vectorstore.add_texts(texts, metadatas=list(rows.values()), ids=list(rows))
        if set(map(str, given or rows)) != set(rows):
            self.remove(given)
            raise UserError(
                "this vector store chooses ids of its own; give --store an object with add and remove"
            )

    def remove(self, ids: Sequence[str]) -> None:
        self.store.vectorstore.delete(list(ids))

    def still_has(self, ids: Sequence[str]) -> list[str]:
        try:
            return [document.id for document in self.store.vectorstore.get_by_ids(ids)]
        except NotImplementedError:
            return []


def adapted(store: Any) -> OwnStore:
    store = getattr(store, "KNN", store)
    if hasattr(store, "vectorstore") and hasattr(store, "select_examples"):
        return LangChainSelector(store)
    if hasattr(store, "trainset_vectors"):
        return DspyNeighbours(store)
    if isinstance(store, list) and all(isinstance(row, dict) for row in store):
        return PlainList(store)
    if not isinstance(store, type | set) and all(
        callable(getattr(store, name, 0)) for name in ("add", "remove")
    ):
        return OwnStore(store)
    raise UserError(
        f"--store is a {type(store).__name__}; give a list of dictionaries, a LangChain selector with a "
        "vector store, a DSPy KNNFewShot, or an object with add(rows) and remove(ids)"
    )
