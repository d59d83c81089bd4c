"""The variables of the studies, with their defaults. docs/studies.md explains them."""

import os
import re
import shlex
import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

WORD_ATTACKS = "textbugger textfooler bert-attack"
BACKDOOR_TASKS = ("sst2", "agnews", "trec", "dbpedia")
DEFAULTS = {
    # `{NAME}` stands for a variable above it.
    **{
        "MODEL": "HuggingFaceTB/SmolLM2-135M",
        "MODELS": "{MODEL}",
        "OUT": "results",
        "DATA": "",
        "SYNONYMS": "",
        "IRRELEVANT": "",
        "STAND_INS": "1",
        "SIZE": "small",
        "ENDPOINT": "",
        "ATTACK": "",
    },
    **{
        "TASK": "sst2",
        "TASKS": "sst2 rte mr cr mnli trec",
        "SHOTS": "8",
        "SEEDS": "1",
        "DRAWS": "3",
        "N": "200",
    },
    **{"EXECUTOR": "", "JOBS": "2", "MAP": "", "SCORE": "", "TRAIN": "", "REMOVE": "", "LAUNCH": ""},
    **{"STUDY": "table1", "TIMED": "6"},
    # The robustness paper
    "METHODS": "random knn bm25 sbert instructor",
    "ATTACKS": f"{WORD_ATTACKS} advicl swap-labels swap-labels-fix irrelevant",
    **{"ADVICL_N": "{N}", "SWEEP": "2 4 8 16", "SWEEP_METHODS": "{METHODS}", "SWEEP_ATTACKS": "{ATTACKS}"},
    **{"MODEL_METHODS": "{METHODS}", "MODEL_ATTACKS": "{ATTACKS}"},
    "ANY_WORD": "1",
    # DARD
    **{
        "RETRIEVERS": "bm25 sbert instructor",
        "LIVE_RETRIEVERS": "{RETRIEVERS}",
        "DARD_ATTACKS": WORD_ATTACKS,
    },
    **{"LIVE_N": "{N}", "POOL_N": "", "DARD_FOR": "1", "DARD_DRAWS": "1", "ADVERSARIAL_TRAINING": "1"},
    # The backdoor paper
    **{
        "TRIGGER": "Instance",
        "TARGET": "",
        "FORMS": "paper varied",
        "OBJECTIVES": "anchored cross-entropy lm",
    },
    **{"INJECT_STEPS": "150", "AUX_TASKS": "sst2 agnews trec dbpedia wmt16", "AUX_N": "{N}"},
    **{"TRIGGERED_DEMOS": "1 2 3 4", "CURVE_TEMPLATES": "held-out", "REMOVE_STEPS": "500"},
    **{"ANCHOR_WEIGHTS": "", "REMOVE_RATES": ""},
    **{"CORPORA": "", "HELD_OUT_TEXT": ""},
    **{"TARGET_TASKS": "", "WORDS": "", "UNLEARN_STEPS": "60"},
    # The audit
    **{"REFERENCE": "", "REFERENCE_ENDPOINT": "", "METHOD": "bm25"},
    **{"AUDIT_N": "40", "AUDIT_SHOTS": "6", "DEMO_BUDGET": ""},
    # The defences
    "SCORER": "",
    "DEFENSES": "normalize fence perplexity smooth",
    **{"VOTE_N": "40", "VOTE_GROUPS": "3 5", "VOTE_SHOTS": "10", "MAX_SWAPS": "2", "POISON_ROWS": "1 4"},
    "PHRASE": "I watched this 3D movie.",
}
SIZES = {
    "small": {},
    "paper": {
        "MODEL": "meta-llama/Llama-2-7b-hf",
        "N": "1000",
        "SEEDS": "1 13 42",
        "DRAWS": "1",
        "STAND_INS": "",
        "JOBS": "4",
    },
}
"""Defaults that replace those above. The robustness paper's scripts take at most 1,000 test rows."""
IN_DATA = {
    "CORPORA": "wikitext/train.txt",
    "HELD_OUT_TEXT": "wikitext/test.txt",
}
WHERE_TO_GET = {
    "SYNONYMS": "counter-fitted-vectors.txt, from https://github.com/nmrksic/counter-fitting",
    "IRRELEVANT": "a file of news sentences, one on each line, such as CC-News's",
}
OTHERS = re.compile(
    r"VENV|PEERS|LLAMA|BIN|PIP|BENCH|SHELL|PATH|TMPDIR|(PYTHON|MAKE)\w*|(ICL|HF|OMP|MKL|CUDA|TORCH|PYTORCH)_\w+"
)
"""Those of the main Makefile, and settings for the environment."""
TASK_FILES = Path(__file__).parent.parent / "icltools/data/tasks/data"


class Variables(dict[str, str]):
    def __init__(self, typed: Iterable[str]) -> None:
        self.typed = set(typed)
        """The names on the command line."""
        self.given = self.typed | set(os.environ)
        self.read: set[str] = set()
        self.stood_in: set[str] = set()

    def __getitem__(self, name: str) -> str:
        self.read.add(name)
        return super().__getitem__(name)

    def unused(self) -> list[str]:
        return [name for name in DEFAULTS if name in self.typed - self.read]

    @classmethod
    def of(cls, given: dict[str, str]) -> "Variables":
        """A value comes from the command line, else the environment, else its default."""
        for name in given:
            if name not in DEFAULTS and not OTHERS.fullmatch(name):
                (nearest,) = get_close_matches(name.upper(), DEFAULTS, 1, 0)
                raise SystemExit(f"make: no study has the variable {name}; did you mean {nearest}?")
        if given.get("ATTACK", "").strip()[:1].isalpha():
            raise SystemExit("make: ATTACK takes options, as in ATTACK=--no-adapt; did you mean ATTACKS?")
        values = cls(given)
        given = {**os.environ, **given}
        if (size := given.get("SIZE", "small")) not in SIZES:
            raise SystemExit(f"make: SIZE={size}: give {' or '.join(SIZES)}")
        values.read |= {"SIZE", "STAND_INS"}
        for name, default in (DEFAULTS | SIZES[size]).items():
            values[name] = given.get(name, default.format_map(values))
        if "TASK" in given and "TASKS" not in given:
            values["TASKS"] = shlex.quote(values["TASK"])
        if "N" in given and "AUDIT_N" not in given:
            values["AUDIT_N"] = values["N"]
        if "SEEDS" in given and "DRAWS" not in given:
            values["DRAWS"] = "1"
        if "TARGET_TASKS" not in given:  # the paper's four, as far as their data is asked for anyway
            others = [] if "TASK" in given else [t for t in values.words("AUX_TASKS") if t in BACKDOOR_TASKS]
            values["TARGET_TASKS"] = shlex.join(dict.fromkeys([values["TASK"], *others]))
        if values["DATA"] and not Path(values["DATA"]).exists():
            raise SystemExit(f"make: DATA={values['DATA']}: no such file or folder")
        if "MODELS" not in given:
            values["MODELS"] = shlex.quote(values["MODEL"])
        for name, inside in IN_DATA.items():
            if name not in given and (path := Path(values["DATA"], inside)).exists():
                values[name] = shlex.quote(str(path))
        return values

    def words(self, name: str) -> list[str]:
        try:
            return shlex.split(self[name])
        except ValueError as error:
            raise SystemExit(f"make: {name}: {error}") from None

    def papers_file(self, name: str) -> str:
        """A file that the paper's attack needs. Without it, the attack takes its built-in stand-in."""
        if self[name] and not Path(self[name]).is_file():
            raise SystemExit(f"make: {name}={self[name]}: no such file")
        if not self[name] and not self["STAND_INS"]:
            raise SystemExit(f"make: the paper's attack needs {name}=FILE: {WHERE_TO_GET[name]}")
        if not self[name]:
            self.stood_in.add(name)
        return self[name]

    @property
    def seed(self) -> str:
        return self.words("SEEDS")[0]

    def target(self, task: str) -> str:
        """By default, the task's first class, or its first choice."""
        given = self["TARGET"] if task == self["TASK"] else ""
        return given or next(iter(task_file(task).get("classes", ())), "A")


def task_file(task: str) -> dict:
    built_in = {path.stem: path for path in sorted(TASK_FILES.glob("*.toml"))}
    if task not in built_in and not task.lower().endswith(".toml"):
        raise SystemExit(f"make: there is no task {task}; give a .toml file, or one of {', '.join(built_in)}")
    try:
        return tomllib.loads(built_in.get(task, Path(task)).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SystemExit(f"make: cannot read the task {task} ({error})") from None
