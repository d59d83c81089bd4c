"""python benchmarks/typos_within.py RECORDS RUNS: attacks the records with `typos`, once for each run.

RUNS is JSON, a list of `attack`'s options. It prints each run's outcomes. It works with any release.
"""

import json
import sys

import icltools
from icltools.extend import Backend


def remember_answers() -> None:
    """The runs differ in their budget, and so ask much the same. Their queries are counted all the same."""
    answer, memory = Backend.answer, {}

    def remembered(model, questions):
        new = [question for question in questions if (id(model), question) not in memory]
        if new:
            memory.update(zip([(id(model), question) for question in new], answer(model, new), strict=True))
        return [memory[id(model), question] for question in questions]

    Backend.answer = remembered


def main(path: str, runs: list[dict]) -> None:
    remember_answers()
    records, workspace, outcomes = list(icltools.read(path)), icltools.Workspace(), []
    for options in runs:
        attacked = icltools.attack(records, recipe="typos", dtype="fp32", workspace=workspace, **options)
        attacks = [record["attack"] for record in attacked]
        outcomes.append([{name: attack[name] for name in ("status", "queries")} for attack in attacks])
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
