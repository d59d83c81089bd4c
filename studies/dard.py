"""Yu et al. 2024, Table 2: DARD against no defence, two random baselines and adversarial training."""

from studies.plan import line
from studies.robustness import cell
from studies.steps import Study, option, short, switch


def dard(s: Study) -> list[str]:
    v, task, model = s.v, s.v["TASK"], s.v["MODEL"]
    plain, name = s.records(task, "train", v["POOL_N"]), f"pools/{short(task)}"
    augment = ["augment-dard", "--pool", plain, "--seed", v.seed]
    words = option("--synonyms", v["SYNONYMS"])
    # As in the paper, only the rows that the test queries retrieve are attacked.
    queries = s.records(task, "test", v["N"]) if v["DARD_FOR"] else ""
    words += [*option("--for", queries), *switch("--any-word", v["ANY_WORD"])]
    pools = {"none": plain}
    for noise in ("addition", "deletion"):
        pools[noise] = s.slow(
            f"{name} {noise}", [plain], line("icl", *augment, "--recipe", f"random-{noise}")
        )
    pools["dard"] = s.judged(f"{name} dard", [plain, v["SYNONYMS"], queries], model, *augment, *words)

    def attacks(pool: str, method: str, retrieval: str, sample: str, victim: str) -> list[str]:
        """Every attack, afresh, against one system."""
        if (pool, retrieval, v["POOL_N"]) == ("none", "frozen", ""):  # these are cells of Table 1
            return [
                cell(s, task, method, v["SHOTS"], v.seed, recipe, victim)
                for recipe in v.words("DARD_ATTACKS")
            ]
        shots = ["--shots-per-class", v["SHOTS"], "--seed", v.seed]
        records = s.retrieved(f"dard {pool}", s.records(task, "test", sample), pools[pool], method, *shots)
        options = ["--retrieval", retrieval, "--seed", v.seed, "--drop-demos"]
        title = f"dard {pool} {method} {retrieval}"
        return [s.attacked(title, records, recipe, victim, *options) for recipe in v.words("DARD_ATTACKS")]

    systems = []
    for methods, retrieval, sample in (("RETRIEVERS", "frozen", "N"), ("LIVE_RETRIEVERS", "live", "LIVE_N")):
        for method in v.words(methods):
            for pool in (
                pools if method == "bm25" else ("none", "dard")
            ):  # as in the paper, the baselines use BM25
                systems += attacks(pool, method, retrieval, v[sample], model)

    s.pivot("dard", systems, "--pivot", "variants,recipe")
    results = s.table("dard", systems, "--baseline", "variants=none")
    if not v["ADVERSARIAL_TRAINING"]:
        return results

    control, hardened = (
        s.trained(title, [pool], model, "finetune", "--seed", v.seed, pool)
        for title, pool in (("control", plain), ("adversarial", pools["dard"]))
    )
    tuned = [
        result
        for victim in (control, hardened)
        for result in attacks("none", "random", "frozen", v["N"], victim)
    ]
    return results + s.table("adversarial-training", tuned, "--baseline", f"model={control}")
