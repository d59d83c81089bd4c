"""Retrievers. Each is a function from `Options` to a `Method`, in a file of its own."""

from icltools.core.catalog import Catalog

METHODS = Catalog(
    "retriever",
    {
        "random": "icltools.system.retrieval.random:retriever",
        "bm25": "icltools.system.retrieval.bm25:retriever",
        "ngrams": "icltools.system.retrieval.ngrams:retriever",
        "sbert": "icltools.system.retrieval.dense:sbert",
        "instructor": "icltools.system.retrieval.dense:instructor",
        "dense": "icltools.system.retrieval.dense:retriever",
        "knn": "icltools.system.retrieval.knn:retriever",
    },
)
