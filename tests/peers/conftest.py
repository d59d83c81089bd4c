from importlib.util import find_spec

import pytest

from benchmarks.stop_list import stand_in

collect_ignore_glob = [] if find_spec("textattack") else ["test_*.py"]


@pytest.fixture(scope="session", autouse=True)
def resources(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in stand_in(tmp_path_factory.mktemp("nltk")).items():
            patch.setenv(name, value)
        yield
