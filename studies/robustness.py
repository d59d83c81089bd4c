"""Yu et al. 2024: Table 1, the sweep over shots (Figure 2), models (3 and 5) and transfer (4 and 6)."""

from itertools import product
from pathlib import Path

from studies.steps import EMBEDDERS, Study, short, switch
from studies.variables import WORD_ATTACKS, task_file

DRAWN = ("random", "knn")
SWAPPED = {"mnli": 0.33, "trec": 0.2}
"""The share of the demos whose labels the paper's scripts may swap. Otherwise it is half, as for kNN-ICL."""
PAIRS = ("rte", "mnli")


def table1(s: Study) -> list[str]:
    v = s.v
    named = cells(s, v.words("TASKS"), "METHODS", "SHOTS", "ATTACKS", [v["MODEL"]])
    s.laid_out("table1", "table1", [(*names, path) for path, names in named.items()])
    if baseline := against_random(v.words("METHODS")):
        s.table("retrieval", named, "--over", "task", *baseline)
    return s.table("table1-details", named, *baseline)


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
    return s.table("transfer", [*sources, *judged])


def cells(
    s: Study, tasks: list[str], methods: str, counts: str, recipes: str, victims: list[str]
) -> dict[str, tuple[str, ...]]:
    """Each file with its task, method and attack. As in the paper, only random draws repeat.

    `methods`, `counts` and `recipes` name variables.
    """
    several = len(s.v.words(counts)) > 1
    return {
        cell(s, task, method, count, seed, recipe, model): (
            short(task) + (f", {count} shots" if several else ""),
            method,
            recipe,
        )
        for task, method, count in product(tasks, s.v.words(methods), s.v.words(counts))
        for seed in (s.v.words("SEEDS") if method in DRAWN else [s.v.seed])
        for recipe, model in product(s.v.words(recipes), victims)
    }


def cell(s: Study, task: str, method: str, count: str, seed: str, recipe: str, model: str) -> str:
    queries = s.records(task, "test", s.v["ADVICL_N" if recipe == "advicl" else "N"])
    records = with_demos(s, task, queries, s.records(task, "train"), method, count, seed)
    options = ["--seed", seed, "--drop-demos", *cap_for(task, recipe)]
    if recipe in ("swap-labels", "swap-labels-fix"):
        share = SWAPPED.get(task, 0.5) if recipe == "swap-labels" and method != "knn" else 0.5
        options += ["--max-swaps", str(max(int(share * _demos(task, count)), 1)), "--query-budget", "250"]
    return s.attacked(
        f"{short(task)} {count} {seed} {method} {short(model)}", records, recipe, model, *options
    )


def cap_for(task: str, *recipes: str) -> list[str]:
    """In the paper's code, the premise counts towards the words that an attack on the query may edit."""
    return switch("--count-all-fields", task in PAIRS and set(recipes) & set(WORD_ATTACKS.split()))


def with_demos(s: Study, task: str, queries: str, pool: str, method: str, count: str, seed: str) -> str:
    """A retriever gives the best rows overall, whatever their classes. A random draw is balanced."""
    options = ["--shots", _demos(task, count), "--seed", seed, *_draws(method, s.v["DRAWS"])]
    if method in EMBEDDERS:  # as in the paper's code
        options += ["--order", "similar-first"]
    if method == "knn":  # the paper's m = k/2
        options += ["--neighbours", max(int(count) // 2, 1)]
    return s.retrieved(f"{short(task)} {count} {seed}", queries, pool, method, *options)


def _demos(task: str, count: str) -> int:
    """The paper's shots are so many for each class."""
    if not count.isdecimal():
        raise SystemExit(f"make: {count} is no number of shots")
    return int(count) * len(task_file(task).get("classes", [None]))


def _draws(method: str, draws: str) -> list[str]:
    if method not in DRAWN or draws == "1":
        return []
    return ["--per-query"] if draws == "per-query" else ["--draws", draws]
