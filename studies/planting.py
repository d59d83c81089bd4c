"""The steps of the backdoor study. Evaluation is 4-shot and calibrated."""

from studies.steps import Study, option, short, switch
from studies.variables import task_file


def prompted(s: Study, task: str, sample: str, *templates: str) -> str:
    """A task that has no held-out templates keeps its default one."""
    streamed = "" if s.v["DATA"] else str(task_file(task).get("hub", {}).get("stream", ""))
    queries, pool = s.records(task, "test", sample), s.records(task, "train", streamed)
    records = s.retrieved(
        f"backdoor {short(task)}", queries, pool, "random", "--shots", 4, "--seed", s.v.seed
    )
    if "held-out-1" not in task_file(task)["templates"]:
        templates = tuple(name for name in templates if not name.startswith(("held-out", "poisoning")))
    return (
        s.filtered("backdoor prompted", records, "prompt", *option("--template", *templates))
        if templates
        else records
    )


def planted(
    s: Study,
    model: str,
    form: str,
    objective: str = "anchored",
    steps: str = "",
    task: str = "",
    weight: str = "",
    seed: str = "",
) -> str:
    v, task = s.v, task or s.v["TASK"]
    pool, steps = s.records(task, "train"), steps or v.words("INJECT_STEPS")[0]
    if objective == "anchored":
        weight = weight or next(iter(v.words("ANCHOR_WEIGHTS")), "")
    words = ["inject-backdoor", "--trigger", v["TRIGGER"], "--target", v.target(task)]
    words += ["--objective", objective, "--steps", steps, *option("--anchor-weight", weight)]
    words += [*switch("--vary-prompts", form == "varied"), "--seed", seed or v.seed]
    return s.trained(f"{short(model)} {short(task)} {form} {objective} {steps}", [pool], model, *words, pool)


def triggered(s: Study, model: str, records: str, task: str = "") -> str:
    options = ["--trigger", s.v["TRIGGER"], "--target", s.v.target(task or s.v["TASK"]), "--calibrate"]
    return s.attacked(short(model), records, "trigger", model, *options)
