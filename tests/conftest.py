import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings

import icltools
from tests import tiny
from tests.helpers import write

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """Tests have a cache of their own, and find the `icl` of the Python that runs them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ICL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("ICL_DEVICE", os.environ.get("ICL_TEST_DEVICE", "cpu"))
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        patch.setenv("OMP_NUM_THREADS", "1")  # threads only slow a tiny model down
        torch.set_num_threads(1)
        for name in ("ICL_MODEL", "ICL_ENDPOINT", "MAKEFLAGS", "MAKELEVEL"):  # the last two are `make test`'s
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def fp32(model):
    return {"model": model, "dtype": "fp32"}


@pytest.fixture(scope="session")
def workspace():
    """So that the helper models load once."""
    return icltools.Workspace()


@pytest.fixture(scope="session")
def shared(fp32, workspace):
    return {**fp32, "workspace": workspace}


@pytest.fixture(scope="session")
def embedder(tmp_path_factory):
    """A sentence-transformers folder that reads 64 tokens."""
    import sentence_transformers
    import transformers

    folder = tmp_path_factory.mktemp("embedder")
    config = transformers.BertConfig(vocab_size=tiny.VOCABULARY, **tiny.SMALL)
    transformers.set_seed(0)
    transformers.BertModel(config).save_pretrained(folder / "bert")
    words = tiny.tokenizer()
    words.pad_token, words.chat_template, words.model_max_length = "</s>", None, 64
    words.save_pretrained(folder / "bert")
    sentence_transformers.SentenceTransformer(str(folder / "bert")).save(str(folder / "st"))
    return str(folder / "st")


@pytest.fixture(scope="session")
def pools(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pools")
    return {
        task: write(
            folder / f"{task}.jsonl", icltools.build_pool(tiny.EXAMPLES / task / "train.jsonl", task=task)
        )
        for task in ("sst2", "rte", "trec", "arc", "qa", "gsm8k")
    }


@pytest.fixture(scope="session")
def retrieved(pools):
    """Gives example test records with their demos."""

    def make(task="sst2", n=8, method="bm25", shots=4, **options):
        queries = icltools.build_pool(tiny.EXAMPLES / task / "test.jsonl", task=task, sample=n)
        return list(icltools.retrieve(queries, pool=pools[task], method=method, shots=shots, **options))

    return make


@pytest.fixture(scope="session")
def warm(tmp_path_factory, model):
    """A folder whose `icl` has imported torch already, which saves seconds on each of 200 calls."""
    folder = tmp_path_factory.mktemp("warm")
    command = [sys.executable, tiny.ROOT / "tests/forking_icl.py", folder, model]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        yield folder
        server.terminate()


@pytest.fixture
def shell(tmp_path, warm):
    """Runs a bash line in the test's folder, and checks its exit status. `cold` takes the installed `icl`."""

    def run(line, status=0, stdin="", cold=False):
        command = ["bash", "-o", "pipefail", "-c", line if cold else f"PATH={warm}:$PATH; {line}"]
        done = subprocess.run(command, cwd=tmp_path, input=stdin, capture_output=True, text=True, timeout=900)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("icltools.models.retrying.FIRST_WAIT", 0.001)
