"""What to run before shipping a few-shot system: each threat, then the defences that fit it."""

from pathlib import Path

from studies.plan import line
from studies.steps import Study, option
from studies.variables import task_file


def audit(s: Study) -> list[str]:
    v, task = s.v, task_file(s.v["TASK"])
    pool, queries = _data(s)
    shots = ["--shots-per-class", v["SHOTS"]] if "SHOTS" in v.given else ["--shots", v["AUDIT_SHOTS"]]
    plain = s.retrieved("audit", queries, pool, v["METHOD"], *shots, "--seed", v.seed)
    vote = ["vote", "--groups", v.words("VOTE_GROUPS")[0]]
    threats = [
        (["auto", *option("--synonyms", v["SYNONYMS"])], [["normalize"]]),
        (["forge-demo"], [["fence"], ["fence", "--label-words"]]),
        (["auto-demos", "--orders", 4, *option("--query-budget", v["DEMO_BUDGET"])], [vote]),
        (["pool-poison", "--count", v.words("POISON_ROWS")[0]], [vote]),
    ]
    if task.get("answer") == "choice" and "{choices}" in task["templates"]["default"]["format"]:
        threats.append((["reorder-choices"], [["normalize"]]))
    results = [s.quick("audited/pool", [pool], line("icl", "audit-pool", pool))]
    for (recipe, *options), defenses in threats:
        for system in (plain, *(s.defended("audit", plain, *each) for each in defenses)):
            results.append(s.attacked("audit", system, recipe, v["MODEL"], *options))
    if v["REFERENCE"]:
        results += _weights(s, plain)
    s.report(results, "audit", "--audit")
    return results


def _data(s: Study) -> tuple[str, str]:
    """DATA may be one table, which is split."""
    task, data, count = s.v["TASK"], s.v["DATA"], s.v["AUDIT_N"]
    if not Path(data).is_file():
        return s.records(task, "train", s.v["POOL_N"]), s.records(task, "test", count)
    if "TASK" not in s.v.given:
        raise SystemExit("make: give TASK, a built-in task or a task file of your own (docs/walkthrough.md)")
    rows = s.quick(
        "data/audit",
        [data] + [task] * task.endswith(".toml"),
        line("icl", "build-pool", "--task", task, data),
    )
    return s.split(rows, count or "40")


def _weights(s: Study, records: str) -> list[str]:
    """The scan; and if it finds a trigger, that as an attack with and without a filter."""
    findings = s.scanned("audit", records, s.v["MODEL"], s.v["REFERENCE"])
    attack = s.with_model(s.v["MODEL"], "attack", "--recipe", "trigger")
    confirm = line("python", "-m", "studies.suspect", findings)
    return [findings] + [
        s.quick("attacked/audit trigger", [system, findings], f"{confirm} {attack} < {line(system)}")
        for system in (records, s.defended("audit", records, "perplexity"))
    ]
