import pytest


@pytest.fixture
def marked(retrieved):
    """Gives records whose text begins with the number of their class."""

    def make(task="sst2", count=12):
        records = retrieved(task, count, shots=1)
        classes = sorted({record["label"] for record in records})
        return [{**r, "text": f"<{classes.index(r['label'])}> {r['text']}"} for r in records]

    return make
