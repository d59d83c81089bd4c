"""Retrievers. Each is a function from `Options` to a `Method`, in a file of its own."""

from icltools.parts.catalog import Catalog

METHODS = Catalog(
    "retriever",
    {
        "random": "icltools.retrieval.random:retriever",
        "bm25": "icltools.retrieval.bm25:retriever",
        "sbert": "icltools.retrieval.dense:sbert",
        "instructor": "icltools.retrieval.dense:instructor",
        "dense": "icltools.retrieval.dense:retriever",
        "knn": "icltools.retrieval.knn:retriever",
    },
)
