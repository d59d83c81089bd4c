"""Other words for a label, for a forgery that must get past a filter of the label's own word."""

from functools import cache
from pathlib import Path

from icltools.core.files import read_toml
from icltools.data.languages import wordnet
from icltools.data.tasks.example import Example

TABLE = Path(__file__).parent.parent / "data/label_synonyms.toml"
MOST_WORDS = 4
ABBREVIATION = 4
"""Letters."""


def other_words_for(example: Example, label: str) -> list[str]:
    """Synonyms of a class's word, and its first letters. None is the word of another class."""
    if label not in example.task.classes:
        return []
    own = example.candidates[label].strip().lower()
    names = dict.fromkeys([own, label.lower()])
    found = [word for group in _groups() if names.keys() & group for word in group]
    found += [template.words.get(label, "").strip().lower() for template in example.task.templates.values()]
    for table in wordnet.tables()["synonyms"].values():
        found += [word for name in names if name in table for word in table[name][1]]
    taken = {word.strip().lower() for word in (*example.candidates.values(), *example.task.classes)}
    words = [word for word in dict.fromkeys(found) if word.isalpha() and word not in taken][:MOST_WORDS]
    short = own[:ABBREVIATION]
    is_clear = len([word for word in taken - names.keys() if word.startswith(short)]) == 0
    return [*words, short] if len(own) > ABBREVIATION + 1 and is_clear else words


@cache
def _groups() -> list[list[str]]:
    return read_toml(TABLE)["groups"]
