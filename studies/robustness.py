"""Yu et al. 2024: Table 1, the sweep over shots (Figure 2), models (Figure 3) and transfer (Figure 4)."""

from itertools import product
from pathlib import Path

from studies.steps import Study, short


def table1(s: Study) -> list[str]:
    v = s.v
    return s.table("table1", cells(s, v.words("TASKS"), "METHODS", "SHOTS", "ATTACKS", [v["MODEL"]]))


def shots(s: Study) -> list[str]:
    return s.table(
        "shots", cells(s, [s.v["TASK"]], "SWEEP_METHODS", "SWEEP", "SWEEP_ATTACKS", [s.v["MODEL"]])
    )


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
        for seed in (s.v.words("SEEDS") if method in ("random", "knn") else [s.v.seed])
        for recipe, model in product(s.v.words(recipes), victims)
    ]


def cell(s: Study, task: str, method: str, count: str, seed: str, recipe: str, model: str) -> str:
    queries, name = (
        s.records(task, "test", s.v["ADVICL_N" if recipe == "advicl" else "N"]),
        f"{short(task)} {count} {seed}",
    )
    records = s.retrieved(
        name, queries, s.records(task, "train"), method, "--shots-per-class", count, "--seed", seed
    )
    return s.attacked(
        f"{name} {method} {short(model)}", records, recipe, model, "--seed", seed, "--drop-demos"
    )
