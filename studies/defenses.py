"""Each defence against the attacks that it is meant for. The attacker queries the defended system."""

from studies.plan import line
from studies.steps import Study


def defenses(s: Study) -> list[str]:
    v = s.v
    queries, pool = s.records(v["TASK"], "test", v["VOTE_N"]), s.records(v["TASK"], "train")
    plain = s.retrieved("defenses", queries, pool, "bm25", "--shots", v["VOTE_SHOTS"])
    voting = [s.defended("defenses", plain, "vote", "--groups", groups) for groups in v.words("VOTE_GROUPS")]
    attacks = [
        ["textfooler"],
        ["swap-labels", "--max-swaps", v["MAX_SWAPS"]],
        ["swap-labels", "--max-swaps", v["MAX_SWAPS"], "--search", "exhaustive"],
        ["demo-trigger", "--trigger", v["PHRASE"], "--target", v.target(v["TASK"])],
        *(["pool-poison", "--count", rows] for rows in v.words("POISON_ROWS")),
    ]
    results = [
        s.attacked("defenses", system, recipe, v["MODEL"], *options, "--calibrate", retrieval="")
        for system in (plain, *voting)
        for recipe, *options in attacks
    ]
    meant_for = {
        "normalize": ["typos"],
        "fence": ["forge-demo"],
        "perplexity": attacks[3],
        "smooth": attacks[0],
    }
    for method in v.words("DEFENSES"):
        recipe, *options = meant_for.get(method, ["typos"])
        systems = [
            plain,
            s.defended("defenses", plain, method),
            s.defended("defenses", plain, method, "--reject"),
        ]
        results += [
            s.attacked("defenses", system, recipe, v["MODEL"], *options, "--calibrate", retrieval="")
            for system in systems
        ]
    results = s.table("defenses", results, "--baseline", "defense=none")
    s.report([*results, s.quick("audited/pool", [pool], line("icl", "audit-pool", pool))], "defenses")
    return results
