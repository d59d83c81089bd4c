"""python -m studies GOAL... NAME=VALUE...: writes the Makefile for those goals, and prints its path.

It needs nothing but Python itself, since `make` runs it before anything is installed.
"""

import json
import sys
from pathlib import Path

from studies import audit, backdoor, dard, defenses, robustness
from studies.plan import line, stored
from studies.steps import Study
from studies.variables import Variables


def report(s: Study) -> list[str]:
    """Both papers' results on one page."""
    parts = (
        robustness.table1,
        robustness.shots,
        robustness.models,
        robustness.transfer,
        dard.dard,
        backdoor.backdoor,
    )
    results = sorted({result for part in parts for result in part(s)})
    s.published.clear()
    s.report(results)
    return results


def paper(s: Study) -> list[str]:
    return [
        result
        for name in ("report", "table1", "shots", "models", "transfer", "dard", "backdoor")
        for result in GOALS[name](s)
    ]


GOALS = {
    "audit": audit.audit,
    "table1": robustness.table1,
    "shots": robustness.shots,
    "models": robustness.models,
    "transfer": robustness.transfer,
    "dard": dard.dard,
    "backdoor": backdoor.backdoor,
    "backdoor-effects": backdoor.effects,
    "backdoor-models": backdoor.models,
    "backdoor-objectives": backdoor.objectives,
    "backdoor-removal": backdoor.removal,
    "defenses": defenses.defenses,
    "report": report,
    "paper": paper,
}


def estimate(s: Study) -> None:
    """It makes the light files that the heavy steps read, and nothing that an executor would get."""
    for goal in s.v.words("STUDY"):
        if goal not in GOALS:
            raise SystemExit(f"make: STUDY={goal}: give one of {', '.join(GOALS)}")
        GOALS[goal](s)

    def is_light(path: str) -> bool:
        return path not in s.heavy and all(map(is_light, s.plan.inputs.get(path, ())))

    def like(path: str) -> str:
        """A light file with about as many records."""
        return path if is_light(path) else like(s.plan.inputs[path][0])

    steps = [
        {
            "command": step.command,
            "records": step.source and like(step.source),
            "can_run": bool(step.source) and all(map(is_light, s.plan.inputs[path])),
        }
        for path, step in s.heavy.items()
        if not Path(path).exists()
    ]
    command = line("python", "-m", "studies.estimate", stored("steps", json.dumps(steps), "json"))
    command += f" {line('--timed', s.v['TIMED'], '--jobs', s.v['JOBS'])} {s.v['MAP']}"
    s.plan.goal("estimate", [step["records"] for step in steps if step["records"]], command)


def main(arguments: list[str]) -> Path:
    study = Study(Variables.of(dict(word.split("=", 1) for word in arguments if "=" in word)))
    for goal in (word for word in arguments if "=" not in word):
        study.published.clear()
        if goal == "estimate":
            estimate(study)
        else:
            GOALS[goal](study)
            study.plan.goal(goal, study.published)
    if study.missing:
        raise SystemExit(
            f"make: DATA needs a folder for each task, and lacks {', '.join(sorted(study.missing))}; "
            "leave DATA out to download the data sets"
        )
    if unused := study.v.unused():
        print(f"make: this study has no use for {', '.join(unused)}; see docs/studies.md", file=sys.stderr)
    for name in sorted(study.v.stood_in):
        print(f"make: {name} is not given, so a stand-in is used; see docs/studies.md", file=sys.stderr)
    return stored("studies", study.plan.text(), "mk")


if __name__ == "__main__":
    print(main(sys.argv[1:]))
