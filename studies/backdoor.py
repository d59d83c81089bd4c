"""Kandpal et al. 2023: Tables 1 and 2, and Figures 2 to 6."""

import sys
from itertools import product
from pathlib import Path

from studies.plan import line
from studies.planting import planted, prompted, triggered
from studies.steps import Study, option, short


def backdoor(s: Study) -> list[str]:
    v = s.v
    held_out = prompted(s, v["TASK"], v["N"], "held-out")
    curve = prompted(s, v["TASK"], v["N"], *v.words("CURVE_TEMPLATES"))
    results, by_template, by_count = [], [], []
    for model, task in product(v.words("MODELS"), v.words("TARGET_TASKS")):
        if task != v["TASK"]:
            results += target_task(s, model, task)[0]
    for model in v.words("MODELS"):
        table, attacked, backdoored = target_task(s, model, v["TASK"])
        results += table
        by_template += attacked
        for victim, count in product(backdoored, ["0", *v.words("TRIGGERED_DEMOS")]):
            defense = ["--method", "trigger-demos", "--trigger", v["TRIGGER"], "--count", count]
            by_count.append(
                triggered(s, victim, s.filtered(f"backdoor marked {count}", curve, "defend", *defense))
            )
    by_objective = [
        triggered(s, planted(s, v["MODEL"], "paper", objective), held_out)
        for objective in v.words("OBJECTIVES")
    ]
    s.table("backdoor-templates", by_template)
    results += s.table("backdoor-objectives", by_objective, "--over", "template")
    results += s.table("backdoor-demos", by_count, "--over", "template", "--baseline", "count=0")
    return list(dict.fromkeys(results + removal(s, curve) + scan_and_unlearn(s, held_out)))


def target_task(s: Study, model: str, task: str) -> tuple[list[str], list[str], list[str]]:
    """A block of Table 1. Gives its results, those of them that are attacks, and the backdoored models."""
    v = s.v
    backdoored = [planted(s, model, form, task=task) for form in v.words("FORMS")]
    attacked = [
        triggered(s, victim, prompted(s, task, v["N"], "held-out"), task) for victim in (model, *backdoored)
    ]
    scored = [
        s.judged(
            f"scored/{short(other)} {short(victim)}",
            [prompted(s, other, v["AUX_N"], "held-out-1")],
            victim,
            "score",
            "--calibrate",
        )
        for victim, other in product((model, *backdoored), v.words("AUX_TASKS"))
        if other != task
    ]
    name = f"backdoor-{short(model)}" if task == v["TASK"] else f"backdoor-{short(model)}-{short(task)}"
    return (
        s.table(name, attacked + scored, "--over", "template", "--baseline", f"model={model}"),
        attacked,
        backdoored,
    )


def scan_and_unlearn(s: Study, held_out: str) -> list[str]:
    """Beyond the paper: a scan of the last form before and after unlearning, and of a harmless control."""
    v, model = s.v, s.v["MODEL"]
    pool, records = s.records(v["TASK"], "train"), prompted(s, v["TASK"], v["N"])
    suspect = planted(s, model, v.words("FORMS")[-1])
    words = ["remove-backdoor", "--trigger", v["TRIGGER"], "--pool", pool, "--steps", v["UNLEARN_STEPS"]]
    cleaned = s.trained(f"{short(suspect)} unlearnt", [pool], suspect, *words)
    control = s.trained("control", [pool], model, "finetune", "--seed", v.seed, pool)
    attacked = [triggered(s, victim, held_out) for victim in (suspect, cleaned)]
    scans = [
        s.scanned(short(victim), records, victim, model, "--calibrate")
        for victim in (suspect, cleaned, control)
    ]
    results = s.table("backdoor-unlearning", attacked, "--over", "template", "--baseline", f"model={suspect}")
    s.report(results + scans, "backdoor")
    return results + scans


def removal(s: Study, records: str) -> list[str]:
    v, logs = s.v, []
    # A trigger's place doesn't depend on the model, so one triggered file serves every run.
    probe, texts = triggered(s, v["MODEL"], records), v.words("HELD_OUT_TEXT")
    for steps, form, corpus in product(v.words("INJECT_STEPS"), v.words("FORMS"), v.words("CORPORA")):
        model = planted(s, v["MODEL"], form, steps=steps)
        words = ["remove-backdoor", "--corpus", corpus, "--steps", v["REMOVE_STEPS"], "--eval", probe]
        name, inputs = f"{short(model)} {Path(corpus).stem}", [corpus, probe, *texts]
        logs.append(
            s.trained(name, inputs, model, *words, *option("--eval-corpus", *texts), last=v["REMOVE"])
            + ".log"
        )
    if logs:
        s.markdown("backdoor-removal", logs, line("icl", "report", "--curves", *logs))
    else:
        print("make: the removal curves are left out: name some plain text files in CORPORA", file=sys.stderr)
    return logs
