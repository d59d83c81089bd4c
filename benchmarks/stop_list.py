"""TextAttack can't be imported without NLTK's stop list. Nothing here reads it, so ours stands in for it."""

from icltools.data.languages.english_words import STOP_WORDS


def stand_in(folder):
    """Writes the list into `folder`, and gives the environment variables that lead TextAttack there."""
    (folder / "corpora/stopwords").mkdir(parents=True)
    (folder / "corpora/stopwords/english").write_text("\n".join(sorted(STOP_WORDS)))
    return {"NLTK_DATA": str(folder), "TA_CACHE_DIR": str(folder / "textattack")}
