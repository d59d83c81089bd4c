"""`icl audit`, from the studies' variables."""

from pathlib import Path

from studies.plan import line
from studies.steps import Study, option

INCONCLUSIVE = 3


def audit(s: Study) -> list[str]:
    v = s.v
    data, inputs = _data(s)
    shots = ["--shots-per-class", v["SHOTS"]] if "SHOTS" in v.given else ["--shots", v["AUDIT_SHOTS"]]
    words = ["audit", *data, "--method", v["METHOD"], *shots, "--seed", v.seed]
    words += option("--records", v["AUDIT_N"])
    if "POISON_ROWS" in v.given:
        words += ["--poison-rows", v.words("POISON_ROWS")[0]]
    if v["DEMO_BUDGET"] and "--query-budget" not in v["ATTACK"]:
        words += ["--query-budget", f"demos={v['DEMO_BUDGET']}"]
    for name in ("SYNONYMS", "REFERENCE", "REFERENCE_ENDPOINT", "WORDS"):
        words += option("--" + name.lower().replace("_", "-"), v[name])
    if v["SYNONYMS"]:  # a model that is not loaded here would get typos alone
        words += ["--recipe", "auto"]
    inputs += filter(None, [v["SYNONYMS"], v["WORDS"]])
    inputs += [path for model in (v["MODEL"], v["REFERENCE"]) if model for path in s.weights(model)]
    command = s.with_model(v["MODEL"], *words, *v.words("ATTACK"))
    folder = s.stem("audit", inputs, command)
    run = f"{{ {command} {line('--out', folder)} > /dev/null || [ $? = {INCONCLUSIVE} ]; }}"
    run = s.as_one_job(f"{folder}.html", run)
    copy = line("cp", f"{folder}/report.html", f"{folder}.html")
    s.publish("audit.html", s.plan.file(f"{folder}.html", inputs, f"{run} && {copy}"))
    return []


def _data(s: Study) -> tuple[list[object], list[str]]:
    """The audit's options for its rows, and the files that those come from."""
    task, data = s.v["TASK"], s.v["DATA"]
    task_files = [task] if task.endswith(".toml") else []
    if Path(data).is_file():
        named = ["--task", task] if "TASK" in s.v.given else []
        return [*named, "--data", data], [data, *task_files]
    tables = {"train": s.records(task, "train", s.v["POOL_N"]), "test": s.records(task, "test")}
    folder = s.stem("data/audit", list(tables.values()), "")
    copies = [
        s.plan.file(f"{folder}/{part}.jsonl", [table], line("cp", table, f"{folder}/{part}.jsonl"))
        for part, table in tables.items()
    ]
    return ["--task", task, "--data", folder], [*copies, *task_files]
