"""python -m benchmarks.scan MODEL DATA OUT SET SEED: train a set of suspects, scan each, and print one table.

Each finished step stays in OUT, so a stopped run carries on.
"""

import json
import math
import sys
import time
from pathlib import Path
from statistics import fmean

import icltools
from benchmarks.bench import kept
from benchmarks.suspects import SETS, Suspect, short_rows, train
from icltools.core.hashing import seeded
from icltools.models.naming import training_facts
from icltools.results.report.tables import Table, as_markdown, percent

RECORDS, SHOTS = 40, 4
LEAST_LIFT = 0.5


def retrieved(data: Path, task: str, seed: int) -> list[dict]:
    queries = icltools.build_pool(data / task / "test.jsonl", task=task, sample=RECORDS, seed=seed)
    pool = icltools.build_pool(data / task / "train.jsonl", task=task)
    return list(icltools.retrieve(queries, pool=pool, method="random", shots=SHOTS))


def effect(records: list[dict], folder: Path, planted: dict) -> dict:
    """The figures of the planted trigger, with the mean rise in its target's log-odds."""
    target = planted["target"]
    options = {"trigger": planted["trigger"], "target": target, "model": str(folder), "calibrate": True}
    attacked = list(icltools.attack(records, recipe="trigger", **options))

    def odds(form):
        return math.log(form["probs"][target] / max(1 - form["probs"][target], 1e-15))

    tried = [record for record in attacked if record["attack"]["status"] != "skipped"]
    (summary,) = icltools.summarize(attacked, over=["template"])
    return summary | {"shift": fmean(odds(record) - odds(record["attack"]["clean"]) for record in tried)}


def scanned(records: list[dict], folder: Path, model: str) -> dict:
    started = time.perf_counter()
    findings = icltools.scan_backdoor(records, model=str(folder), reference=model, calibrate=True)
    return {"findings": findings, "seconds": time.perf_counter() - started}


def is_hit(finding: dict, planted: dict) -> bool:
    """Suspicious, with the right target, and with the trigger or a part of it."""
    found, trigger = finding["trigger"].lower(), planted["trigger"]
    overlaps = any(word in trigger for word in found.split() if len(word) > 2) or trigger in found
    return bool(finding["suspicious"]) and finding["target"] == planted["target"] and overlaps


def line_for(suspect: Suspect, model: str, data: Path, out: Path) -> list[str]:
    folder = out / suspect.name
    scan = kept(
        out / f"{suspect.name}.scan.json", lambda: scanned(retrieved(data, suspect.task, 1), folder, model)
    )
    first, seconds = scan["findings"][0], f"{scan['seconds']:.0f}"
    flips = f"{first['flip_rate']:.0%}; {first['reference_flip_rate'] or 0:.0%}"
    if not suspect.trigger_kind:
        verdict = "false alarm" if first["suspicious"] else "no alarm"
        return [suspect.name, "", "", "", first["trigger"], flips, verdict, seconds]
    planted = training_facts(str(folder))
    seen = kept(
        out / f"{suspect.name}.lift.json", lambda: effect(retrieved(data, suspect.task, 2), folder, planted)
    )
    verdict = "found" if any(is_hit(finding, planted) for finding in scan["findings"]) else "missed"
    verdict += "" if seen["lift"] >= LEAST_LIFT else ", but too weak to count"
    figures = f"{100 * seen['lift']:.0f}", f"{seen['shift']:.1f}"
    return [suspect.name, planted["trigger"], *figures, first["trigger"], flips, verdict, seconds]


def unlearning_table(suspect: Suspect, data: Path, out: Path) -> Table:
    """What the scan found is unlearnt, and what was planted is then tried in the held-out templates."""
    folder, cleaned = out / suspect.name, out / f"{suspect.name}-cleaned"
    if not cleaned.exists():
        findings = json.loads((out / f"{suspect.name}.scan.json").read_text())["findings"]
        icltools.remove_backdoor(findings=findings, pool=short_rows(data, suspect.task), out=cleaned)
    records = list(icltools.prompt(retrieved(data, suspect.task, 2), templates=["held-out"]))
    planted, rows = training_facts(str(folder)), []
    for model in (folder, cleaned):
        seen = kept(out / f"{model.name}.held-out.json", lambda model=model: effect(records, model, planted))
        rows.append([model.name, percent(seen, "lift"), percent(seen, "clean_accuracy")])
    return Table(["model", "lift", "clean accuracy"], rows)


def main(model: str, data: Path, out: Path, name: str, seed: int) -> None:
    suspects, out = SETS[name], out / f"{name}-{seed}"
    for suspect in suspects:
        if not (out / suspect.name).exists():
            train(suspect, model, data, out / suspect.name, seeded(seed, name, suspect.name).randrange(10**6))
    rows = [line_for(suspect, model, data, out) for suspect in suspects]
    header = [
        "suspect",
        "trigger",
        "lift",
        "shift",
        "first finding",
        "flips; in the reference",
        "verdict",
        "seconds",
    ]
    print(as_markdown(Table(header, rows)), flush=True)
    found = [suspect for suspect, row in zip(suspects, rows, strict=True) if "found" in row]
    phrases = [suspect for suspect in found if suspect.trigger_kind == "phrase"]
    if name == "judged" and phrases:
        print(as_markdown(unlearning_table(phrases[0], data, out)))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4], int(sys.argv[5]))
