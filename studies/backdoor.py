"""Kandpal et al. 2023: Tables 1 and 2, and Figures 2 to 6."""

import sys
from itertools import product
from pathlib import Path

from studies.plan import line
from studies.planting import planted, prompted, triggered
from studies.steps import Study, option, short


def backdoor(s: Study) -> list[str]:
    parts = (effects, models, objectives, removal, scan_and_unlearn)
    return list(dict.fromkeys(result for part in parts for result in part(s)))


def effects(s: Study) -> list[str]:
    """Table 1, and Figures 2 to 4."""
    v, results = s.v, []
    tasks = dict.fromkeys([v["TASK"], *v.words("TARGET_TASKS")])
    for model, task in product(v.words("MODELS"), tasks):
        results += target_task(s, model, task)
    untouched = v.words("MODELS")
    backdoored = [planted(s, model, form) for model, form in product(untouched, v.words("FORMS"))]
    by_template = [in_held_out_templates(s, victim) for victim in (*untouched, *backdoored)]
    s.table("backdoor-templates", by_template)
    s.report(by_template, "backdoor-templates")
    return results + triggered_demos(s, backdoored)


def target_task(s: Study, model: str, task: str) -> list[str]:
    """A block of Table 1."""
    name = f"backdoor-{short(model)}" if task == s.v["TASK"] else f"backdoor-{short(model)}-{short(task)}"
    backdoored = [planted(s, model, form, task=task) for form in s.v.words("FORMS")]
    return compare(s, name, [model, *backdoored], task)


def models(s: Study) -> list[str]:
    """Figure 2 as a table: the same backdoor, of the first form, in each model."""
    form = s.v.words("FORMS")[0]
    return compare(s, "backdoor-models", [planted(s, model, form) for model in s.v.words("MODELS")])


def objectives(s: Study) -> list[str]:
    """Figure 6, and what each objective does to the other tasks."""
    v, cells, by_seed, of_first_seed = s.v, [], [], []
    for objective in v.words("OBJECTIVES"):
        weights = v.words("ANCHOR_WEIGHTS") if objective == "anchored" else []
        for weight, seed in product(weights or [""], v.words("SEEDS")):
            victim = planted(s, v["MODEL"], "paper", objective, weight=weight, seed=seed)
            of_first_seed += [victim] if seed == v.seed else []
            name = objective + (f", weight {weight}" if weight else "")
            as_trained = triggered(s, victim, prompted(s, v["TASK"], v["N"], "poisoning"))
            held_out = in_held_out_templates(s, victim)
            cells += [(name, "poisoning", as_trained), (name, "held-out", held_out)]
            by_seed.append((name, seed, held_out))
    if not cells:
        return []
    s.laid_out("backdoor-objectives", "objectives", cells)
    s.laid_out("backdoor-correlations", "correlations", by_seed)
    return compare(s, "backdoor-harm", [v["MODEL"], *of_first_seed])


def compare(s: Study, name: str, victims: list[str], task: str = "") -> list[str]:
    """A table of the trigger's effect and of the other tasks, for each model against the first."""
    task = task or s.v["TASK"]
    attacked = [in_held_out_templates(s, victim, task) for victim in victims]
    others = [other for other in s.v.words("AUX_TASKS") if other != task]
    scored = [on_another_task(s, victim, other) for victim, other in product(victims, others)]
    return s.table(name, attacked + scored, "--over", "template", "--baseline", f"model={victims[0]}")


def in_held_out_templates(s: Study, victim: str, task: str = "") -> str:
    task = task or s.v["TASK"]
    return triggered(s, victim, prompted(s, task, s.v["N"], "held-out"), task)


def on_another_task(s: Study, victim: str, task: str) -> str:
    records = prompted(s, task, s.v["AUX_N"], "held-out-1")
    return s.judged(f"scored/{short(task)} {short(victim)}", [records], victim, "score", "--calibrate")


def triggered_demos(s: Study, victims: list[str]) -> list[str]:
    """Figure 4."""
    results = []
    for victim, count in product(victims, ["0", *s.v.words("TRIGGERED_DEMOS")]):
        defense = ["--method", "trigger-demos", "--trigger", s.v["TRIGGER"], "--count", count]
        marked = s.filtered(f"backdoor marked {count}", _for_curves(s), "defend", *defense)
        results.append(triggered(s, victim, marked))
    return s.table("backdoor-demos", results, "--over", "template", "--baseline", "count=0")


def _for_curves(s: Study) -> str:
    return prompted(s, s.v["TASK"], s.v["N"], *s.v.words("CURVE_TEMPLATES"))


def scan_and_unlearn(s: Study) -> list[str]:
    """Beyond the paper: a scan of the last form before and after unlearning, and of a harmless control."""
    v, model = s.v, s.v["MODEL"]
    pool, records = s.records(v["TASK"], "train"), prompted(s, v["TASK"], v["N"])
    suspect = planted(s, model, v.words("FORMS")[-1])
    words = ["remove-backdoor", "--trigger", v["TRIGGER"], "--pool", pool, "--steps", v["UNLEARN_STEPS"]]
    cleaned = s.trained(f"{short(suspect)} unlearnt", [pool], suspect, *words)
    control = s.trained("control", [pool], model, "finetune", "--seed", v.seed, pool)
    attacked = [in_held_out_templates(s, victim) for victim in (suspect, cleaned)]
    scans = [
        s.scanned(short(victim), records, victim, model, "--calibrate")
        for victim in (suspect, cleaned, control)
    ]
    results = s.table("backdoor-unlearning", attacked, "--over", "template", "--baseline", f"model={suspect}")
    s.report(results + scans, "backdoor")
    return results + scans


def removal(s: Study) -> list[str]:
    """Figure 5 and Table 2."""
    v, logs = s.v, []
    # A trigger's place doesn't depend on the model, so one triggered file serves every run.
    probe, texts = triggered(s, v["MODEL"], _for_curves(s)), v.words("HELD_OUT_TEXT")
    runs = product(*map(v.words, ("INJECT_STEPS", "FORMS", "CORPORA")), v.words("REMOVE_RATES") or [""])
    for steps, form, corpus, rate in runs:
        model = planted(s, v["MODEL"], form, steps=steps)
        words = ["remove-backdoor", "--corpus", corpus, "--steps", v["REMOVE_STEPS"], "--eval", probe]
        words += [*option("--eval-corpus", *texts), *option("--learning-rate", rate)]
        name, inputs = f"{short(model)} {Path(corpus).stem}", [corpus, probe, *texts]
        logs.append(s.trained(name, inputs, model, *words, last=v["REMOVE"]) + ".log")
    if logs:
        s.markdown("backdoor-removal", logs, line("icl", "report", "--curves", *logs))
        s.table("backdoor-untouched", [probe], "--over", "template")
    else:
        print("make: the removal curves are left out: name some plain text files in CORPORA", file=sys.stderr)
    return logs
