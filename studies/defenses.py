"""Attacks on the context against the vote. The attacker queries the defended system."""

from studies.steps import Study


def defenses(s: Study) -> list[str]:
    v = s.v
    queries, pool = s.records(v["TASK"], "test", v["VOTE_N"]), s.records(v["TASK"], "train")
    plain = s.retrieved("defenses", queries, pool, "bm25", "--shots", v["VOTE_SHOTS"])
    voting = [
        s.filtered(f"defenses vote {groups}", plain, "defend", "--method", "vote", "--groups", groups)
        for groups in v.words("VOTE_GROUPS")
    ]
    attacks = [
        ["textfooler"],
        ["swap-labels", "--max-swaps", v["MAX_SWAPS"]],
        ["swap-labels", "--max-swaps", v["MAX_SWAPS"], "--search", "exhaustive"],
        ["demo-trigger", "--trigger", v["PHRASE"], "--target", v.target],
        *(["pool-poison", "--count", rows] for rows in v.words("POISON_ROWS")),
    ]
    results = [
        s.attacked("defenses", system, recipe, v["MODEL"], *options, "--calibrate")
        for system in (plain, *voting)
        for recipe, *options in attacks
    ]
    return s.table("defenses", results, "--baseline", "defense=none")
