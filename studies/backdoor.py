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
    others = {
        task: prompted(s, task, v["AUX_N"], "held-out-1")
        for task in v.words("AUX_TASKS")
        if task != v["TASK"]
    }
    forms = {model: [planted(s, model, form) for form in v.words("FORMS")] for model in v.words("MODELS")}
    results, by_template, by_count = [], [], []
    for model, backdoored in forms.items():
        attacked = [triggered(s, each, held_out) for each in (model, *backdoored)]
        scored = [
            s.judged(f"scored/{short(task)} {short(each)}", [records], each, "score", "--calibrate")
            for each, (task, records) in product((model, *backdoored), others.items())
        ]
        results += s.table(
            f"backdoor-{short(model)}",
            attacked + scored,
            "--over",
            "template",
            "--baseline",
            f"model={model}",
        )
        by_template += attacked
        for each, count in product(backdoored, ["0", *v.words("TRIGGERED_DEMOS")]):
            defense = ["--method", "trigger-demos", "--trigger", v["TRIGGER"], "--count", count]
            by_count.append(
                triggered(s, each, s.filtered(f"backdoor marked {count}", curve, "defend", *defense))
            )
    by_objective = [
        triggered(s, planted(s, v["MODEL"], "paper", each), held_out) for each in v.words("OBJECTIVES")
    ]
    s.table("backdoor-templates", by_template)
    results += s.table("backdoor-objectives", by_objective, "--over", "template")
    results += s.table("backdoor-demos", by_count, "--over", "template", "--baseline", "count=0")
    return results + removal(s, curve)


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
