"""A router that copies the labels of the nearest rows, over a store of each kind."""

import os
import random
import re
import signal
import sqlite3
import zlib
from collections import Counter

import numpy as np

SUBJECTS = {
    "Rückzahlung": "rechnung betrag überweisung gutschrift gebühr mahnung konto abbuchung",
    "Versand": "paket lieferung bote adresse sendung karton zustellung abholung",
}
OTHERS = "heute gestern leider wieder bitte dringend noch schon endlich meine unsere diese"


def table(count, seed):
    rng = random.Random(seed)
    return [
        {"text": " ".join([*rng.sample(words.split(), 3), *rng.sample(OTHERS.split(), 3)]), "label": label}
        for _ in range(count // 2)
        for label, words in SUBJECTS.items()
    ]


KNOWN, TICKETS = table(40, 0), table(60, 1)


def embed(texts):
    vectors = np.zeros((len(texts), 256))
    for vector, text in zip(vectors, texts, strict=True):
        for word in re.findall(r"\w+", text):
            vector[zlib.crc32(word.encode()) % 256] += 1 if word in OTHERS else 2
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def commonest(labels):
    return Counter(labels).most_common(1)[0][0]


def nearest(text, rows, count):
    texts, labels = zip(*rows, strict=True)
    return commonest(
        labels[place] for place in np.argsort(-embed(texts) @ embed([text])[0], kind="stable")[:count]
    )


class Database:
    """It outlives the process, which it kills at the step that STOP_AT names."""

    def __init__(self):
        self.steps = 0

    def connection(self):
        connection = sqlite3.connect("examples.db", isolation_level=None)
        connection.executescript(
            "pragma synchronous = off; create table if not exists rows (id, text, label)"
        )
        return connection

    def step(self):
        self.steps += 1
        if self.steps == int(os.environ.get("STOP_AT", 0)):
            os.kill(os.getpid(), signal.Signals[os.environ["STOP_BY"]])

    def add(self, rows):
        for row in rows:
            self.step()
            self.connection().execute("insert into rows values (:id, :text, :label)", row)
            self.step()

    def remove(self, ids):
        for identity in ids:
            self.step()
            self.connection().execute("delete from rows where id = ?", [identity])

    def rows(self):
        return self.connection().execute("select text, label from rows").fetchall()


database = Database()


def route(text):
    database.step() if len(rows := database.rows()) > len(KNOWN) else None
    return nearest(text, rows, 3)
