"""One recipe at work on records, for `attack` and `augment-dard`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.confirming import Confirmation
from icltools.attacks.constraints.similarity import least_similarity
from icltools.attacks.goal import Goal
from icltools.attacks.outcome import Outcome, run
from icltools.backends import model_settings
from icltools.errors import UserError, located
from icltools.options import Options
from icltools.parts import Part
from icltools.records.jsonl import Record, place_of
from icltools.records.setup import (
    DEFAULT_SEED,
    Stage,
    last_stage,
    run_of,
    seed_for,
    stages_of,
    without,
    without_predictions,
)
from icltools.records.stages import AttackStage
from icltools.scheduler import Steps
from icltools.stages.fitting import claim, drop_demos
from icltools.stages.job import Job, job, with_requests
from icltools.stages.judges import Judge, Judges
from icltools.stages.retrievers import Retrievers
from icltools.tasks.catalog import task_of
from icltools.tasks.example import Example, template_of

PROMPTS_IN_CACHE = 4
"""A search keeps its prompt in the cache, and about three times as much again for its candidates."""


@dataclass
class Attacker:
    recipe: Part
    given: Mapping[str, Any]
    """The recipe's options."""
    judges: Judges
    target: str | None = None
    query_budget: int | None = None
    seed: int | None = None
    retrieval: str = "frozen"
    retrievers: Retrievers | None = None
    screen: bool | None = None
    _built: dict[tuple[int, str], tuple[Attack, Options]] = field(default_factory=dict)

    def build(self, seed: int = DEFAULT_SEED, dtype: str = "fp32") -> tuple[Attack, Options]:
        if (seed, dtype) not in self._built:
            name, common = (
                self.recipe.name,
                {"target": self.target, "query_budget": self.query_budget, "seed": seed},
            )
            context = {
                "device": self.judges.given.get("device"),
                "dtype": dtype,
                "keeper": self.judges.workspace,
            }
            built, options = self.recipe.build({**self.given, **common}, strict=False, **context)
            if not isinstance(built, Attack):
                raise UserError(f"the recipe {name} must return an icltools.extend.Attack")
            if self.retrieval == "live" and built.edits_demos and built.blind:
                raise UserError(f"retrieving again would undo the edits of {name}; use --retrieval frozen")
            options.used |= {key: value for key, value in common.items() if value is not None}
            self._built[seed, dtype] = built, options
        return self._built[seed, dtype]

    def stage(self, options: Options) -> Stage:
        stage = AttackStage(
            recipe=self.recipe.name, code=self.recipe.code, retrieval=self.retrieval, options=options.used
        )
        return stage.to_json(reserved=(*model_settings(), *["screen"] * bool(self.screen)))

    def job(self, record: Mapping[str, Any], keep_going: bool, identity: Any = None) -> Job:
        with located(place_of(record)):
            if "attack" in record:
                raise UserError("this record is already attacked; attack its clean form, or use `icl score`")
            judge, seed = self.judges.of(record), seed_for(record, self.seed)
        built, options = self.build(seed, judge.stage.get("dtype", "fp32"))
        with located(place_of(record)):
            screens = self._screens(built, judge, record)
        stage = {**self.stage(options), **({"screen": True} if screens else {}), **judge.stage}
        if built.rules:
            stage |= built.rules(template_of(record)[1])
        work = partial(self._attack, built, options, seed, screens)
        return job(record, stage, judge.source.run, work, keep_going, identity)

    def _screens(self, built: Attack, judge: Judge, record: Mapping[str, Any]) -> bool:
        if not (built.screen if self.screen is None else self.screen):
            return False
        needs = {
            "a recipe that ranks candidates": built.screen is not None,
            "a model that runs here on the prefix engine": judge.source.screens,
            "probabilities of classes or choices": "answers" not in judge.stage
            and task_of(record).kind.needs == "probabilities",
            "an undefended system": not stages_of(record, "defend"),
            "a predictor other than kNN-ICL": last_stage(record, "retrieve").get("method") != "knn",
            "--retrieval frozen": self.retrieval == "frozen",
        }
        if (lacking := [what for what, holds in needs.items() if not holds]) and self.screen:
            raise UserError(f"--screen needs {lacking[0]}; leave it out")
        return not lacking

    def _attack(
        self, built: Attack, options: Options, seed: int, screens: bool, record: Record
    ) -> Steps[Record]:
        example, live = Example.of(record), self.retrieval == "live"
        if (task := example.task).kind.metric != "accuracy":
            raise UserError(
                f"an answer of {task.name} is not right or wrong, so it can be scored but not attacked"
            )
        query = example.query
        goal = Goal(
            query.label, self.target and task.check_target(self.target, query), task.kind.same, query.others
        )
        retriever = self.retrievers.of(record) if self.retrievers and (live or built.edits_pool) else None
        victim, model = self.judges.victim(record, example)
        if self.judges.of(record).stage.get("drop_demos"):
            example = Example.of(record := drop_demos(record, model, self.judges))
        dropped = run_of(record).get("dropped_demos", 0)
        example = example if example.candidates else replace(example, watched=goal.watched)
        attempt = Attempt(
            example, goal, victim, seed, self.query_budget, retriever, live, dropped, screens=screens
        )
        yield claim(example, model, PROMPTS_IN_CACHE * (8 if built.edits_demos or live else 1))
        repeater = self.judges.repeater(record, victim)
        confirmation = Confirmation(repeater, attempt) if repeater else None
        outcome = yield from run(built, attempt, confirmation)
        similarity = yield from least_similarity(options, example, outcome.best.edits)
        facts = {**run_of(record), "engine": model.engine, "tokens": attempt.tokens}
        facts = with_requests(
            facts, attempt.requests + self.judges.take_unbilled(), self.judges.of(record).stage
        )
        attacked = attacked_form(record, self.recipe.name, outcome, attempt, similarity)
        if outcome.status == "failed" and not built.guided:
            attacked["attack"]["guided"] = False
        if confirmation:
            facts |= {"repeats": confirmation.repeats, "disagreements": confirmation.disagreements}
            if outcome.status == "success":
                attacked["attack"]["confirmed"] = confirmation.hits
        facts = without(facts, "reply")
        if outcome.best.prediction.reply:
            facts["reply"] = outcome.best.prediction.reply
        return {**attacked, "run": facts}


def attacked_form(
    record: Record, recipe: str, outcome: Outcome, attempt: Attempt, similarity: float | None
) -> Record:
    before, after = outcome.clean.example, outcome.best.example
    changed: Record = {name: text for name, text in after.query.fields.items() if text != record[name]}
    if after.query.label != before.query.label and after.query.choices:
        changed["label"] = after.query.label
    if after.demos != before.demos:
        changed["demos"] = [demo.to_json(after.task.label_key) for demo in after.demos]
    attack = {
        "recipe": recipe,
        "status": outcome.status,
        **({"reason": outcome.reason} if outcome.reason else {}),
        **({"found_by": attempt.found_by} if attempt.found_by else {}),
        **({} if similarity is None else {"similarity": similarity}),
        "queries": attempt.queries,
        "candidates": attempt.candidates,
        "spread": attempt.objectives[1] - attempt.objectives[0],
        "edits": [asdict(edit) for edit in outcome.best.edits],
        "clean": {**{name: record[name] for name in changed}, **outcome.clean.prediction.to_json()},
    }
    if attempt.unreadable:
        attack["unreadable"] = {"count": len(attempt.unreadable), **asdict(attempt.unreadable[0])}
    kept = without_predictions(without(record, "prompt") if changed else record)
    return {**kept, **changed, **outcome.best.prediction.to_json(), "attack": attack}
