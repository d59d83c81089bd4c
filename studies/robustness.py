"""Yu et al. 2024: Table 1, the sweep over shots (Figure 2), models (3 and 5) and transfer (4 and 6)."""

from itertools import product
from pathlib import Path

from studies.steps import Study, short
from studies.variables import task_file

DRAWN = ("random", "knn")
SWAPPED = {"mnli": 0.33, "trec": 0.2}
"""The share of the demos whose labels the paper's scripts may swap. For any other task it is half."""


def table1(s: Study) -> list[str]:
    v = s.v
    results = cells(s, v.words("TASKS"), "METHODS", "SHOTS", "ATTACKS", [v["MODEL"]])
    s.pivot("table1", results, "--pivot", "method,recipe")
    if baseline := against_random(v.words("METHODS")):
        s.table("retrieval", results, "--over", "task", *baseline)
    return s.table("table1", results)


def shots(s: Study) -> list[str]:
    results = cells(s, [s.v["TASK"]], "SWEEP_METHODS", "SWEEP", "SWEEP_ATTACKS", [s.v["MODEL"]])
    return s.table("shots", results, *against_random(s.v.words("SWEEP_METHODS")))


def against_random(methods: list[str]) -> list[str]:
    """The options of `icl asr` that compare the other methods with random demos, if there are both."""
    return ["--baseline", "method=random"] if "random" in methods and len(methods) > 1 else []


def models(s: Study) -> list[str]:
    return s.table(
        "models", cells(s, [s.v["TASK"]], "MODEL_METHODS", "SHOTS", "MODEL_ATTACKS", s.v.words("MODELS"))
    )


def transfer(s: Study) -> list[str]:
    sources = cells(s, [s.v["TASK"]], "MODEL_METHODS", "SHOTS", "MODEL_ATTACKS", [s.v["MODEL"]])
    judged = [
        s.judged(f"scored/{Path(source).stem} {short(judge)}", [source], judge, "score")
        for judge, source in product(s.v.words("MODELS"), sources)
        if judge != s.v["MODEL"]
    ]
    return s.table("transfer", sources + judged)


def cells(
    s: Study, tasks: list[str], methods: str, counts: str, recipes: str, victims: list[str]
) -> list[str]:
    """`methods`, `counts` and `recipes` name variables. As in the paper, only random draws repeat."""
    return [
        cell(s, task, method, count, seed, recipe, model)
        for task, method, count in product(tasks, s.v.words(methods), s.v.words(counts))
        for seed in (s.v.words("SEEDS") if method in DRAWN else [s.v.seed])
        for recipe, model in product(s.v.words(recipes), victims)
    ]


def cell(s: Study, task: str, method: str, count: str, seed: str, recipe: str, model: str) -> str:
    queries, name = (
        s.records(task, "test", s.v["ADVICL_N" if recipe == "advicl" else "N"]),
        f"{short(task)} {count} {seed}",
    )
    options = ["--shots-per-class", count, "--seed", seed, *_draws(method, s.v["DRAWS"])]
    records = s.retrieved(name, queries, s.records(task, "train"), method, *options)
    options = ["--seed", seed, "--drop-demos"]
    if recipe == "swap-labels":
        demos = int(count) * len(task_file(task).get("classes", [None]))
        options += ["--max-swaps", str(max(int(SWAPPED.get(task, 0.5) * demos), 1)), "--query-budget", "250"]
    return s.attacked(f"{name} {method} {short(model)}", records, recipe, model, *options)


def _draws(method: str, draws: str) -> list[str]:
    if method not in DRAWN or draws == "1":
        return []
    return ["--per-query"] if draws == "per-query" else ["--draws", draws]
