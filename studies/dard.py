"""Yu et al. 2024, Table 2: DARD against no defence, two random baselines and adversarial training."""

from studies.plan import line
from studies.robustness import cap_for, cell, with_demos
from studies.steps import WITH_SYNONYMS, Study, option, short, switch

NOISE = ("addition", "deletion")
NOT_FOR_A_POOL = {"--retrieval": 1, "--target": 1, "--surrogate": 1, "--screen": 0, "--no-screen": 0}
"""The options of `icl attack` that `augment-dard` lacks, with the number of their values."""


def dard(s: Study) -> list[str]:
    v, cells = s.v, []
    for methods, retrieval, sample in (("RETRIEVERS", "frozen", "N"), ("LIVE_RETRIEVERS", "live", "LIVE_N")):
        for method in v.words(methods):
            for defense in ("none", *(NOISE if method == "bm25" else ()), "dard"):  # as in the paper
                found = _attacks(s, defense, method, retrieval, v[sample], v["MODEL"])
                cells += [(retrieval, f"{defense} {method}", *pair) for pair in found]
    results = s.table("dard-details", [each[-1] for each in cells], "--baseline", "variants=none")
    if v["ADVERSARIAL_TRAINING"]:
        method = [*v.words("RETRIEVERS"), "bm25"][0]
        tuned = {
            name: s.trained(name, [pool], v["MODEL"], "finetune", "--seed", v.seed, pool)
            for name, pool in (
                ("control", _pool(s, "none", method)),
                ("adversarial", _pool(s, "dard", method)),
            )
        }
        trained = [
            ("frozen", name, *pair)
            for name, model in tuned.items()
            for pair in _attacks(s, "none", "random", "frozen", v["N"], model)
        ]
        paths, baseline = [each[-1] for each in trained], f"model={tuned['control']}"
        results += s.table("adversarial-training", paths, "--baseline", baseline)
        cells += trained
    s.laid_out("dard", "dard", cells)
    return results


def _attacks(s: Study, defense: str, method: str, retrieval: str, sample: str, model: str) -> list[tuple]:
    """Every attack, afresh, against one system: its recipe and its file."""
    v, task, recipes = s.v, s.v["TASK"], s.v.words("DARD_ATTACKS")
    if (defense, retrieval, v["POOL_N"]) == ("none", "frozen", ""):  # these are cells of Table 1
        return [(recipe, cell(s, task, method, v["SHOTS"], v.seed, recipe, model)) for recipe in recipes]
    records = _retrieved(s, _pool(s, defense, method), method, sample)
    options = ["--retrieval", retrieval, "--seed", v.seed, "--drop-demos"]
    name = f"dard {defense} {method} {retrieval}"
    return [
        (recipe, s.attacked(name, records, recipe, model, *options, *cap_for(task, recipe)))
        for recipe in recipes
    ]


def _retrieved(s: Study, pool: str, method: str, sample: str) -> str:
    task = s.v["TASK"]
    return with_demos(s, task, s.records(task, "test", sample), pool, method, s.v["SHOTS"], s.v.seed)


def _pool(s: Study, defense: str, method: str) -> str:
    """As in the paper, DARD attacks the rows that this retriever gives the test queries."""
    v, plain = s.v, s.records(s.v["TASK"], "train", s.v["POOL_N"])
    if defense == "none":
        return plain
    name, words = f"pools/{short(v['TASK'])} {defense}", ["augment-dard", "--pool", plain, "--seed", v.seed]
    if defense in NOISE:
        return s.slow(name, [plain], line("icl", *words, "--recipe", f"random-{defense}"))
    recipes = v.words("DARD_ATTACKS")
    synonyms = v.papers_file("SYNONYMS") if set(recipes) & set(WITH_SYNONYMS) else ""
    queries = [_retrieved(s, plain, method, _larger(v["N"], v["LIVE_N"]))] if v["DARD_FOR"] else []
    words += [*option("--recipe", *recipes), *option("--synonyms", synonyms), *option("--for", *queries)]
    words += switch("--any-word", v["ANY_WORD"] and "bert-attack" in recipes)
    words += ["--draws", v["DARD_DRAWS"], *cap_for(v["TASK"], *recipes), *_constraints(v.words("ATTACK"))]
    return s.judged(f"{name} {method if queries else ''}", [plain, synonyms, *queries], v["MODEL"], *words)


def _larger(*samples: str) -> str:
    """An empty one is all the rows."""
    return max(samples, key=int) if all(samples) else ""


def _constraints(words: list[str]) -> list[str]:
    """Of ATTACK, so that the pool's rows are attacked as the queries are."""
    kept, to_skip = [], 0
    for word in words:
        if to_skip:
            to_skip -= 1
        elif word.partition("=")[0] in NOT_FOR_A_POOL:
            to_skip = NOT_FOR_A_POOL.get(word, 0)
        else:
            kept.append(word)
    return kept
