from importlib.util import find_spec

import pytest

from icltools.attacks.words import STOP_WORDS

collect_ignore_glob = [] if find_spec("textattack") else ["test_*.py"]


@pytest.fixture(scope="session", autouse=True)
def resources(tmp_path_factory):
    """TextAttack can't be imported without NLTK's stop list, so ours stands in for it."""
    folder = tmp_path_factory.mktemp("nltk")
    (folder / "corpora/stopwords").mkdir(parents=True)
    (folder / "corpora/stopwords/english").write_text("\n".join(sorted(STOP_WORDS)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NLTK_DATA", str(folder))
        patch.setenv("TA_CACHE_DIR", str(folder / "textattack"))
        yield
