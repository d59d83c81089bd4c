"""`attack`: searches for edits that change the prediction."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from icltools import plugins
from icltools.attacks import RECIPES, bridge
from icltools.attacks.attempt import Attack, Attempt, Outcome, run
from icltools.attacks.goal import Goal
from icltools.errors import UserError, choose, located
from icltools.options import Options
from icltools.pipeline import Pipeline, Retrievers, Scoring
from icltools.records.jsonl import Record, place_of
from icltools.records.setup import DEFAULT_SEED, Stage, run_of, seed_for, without, without_predictions
from icltools.records.stop import unbroken
from icltools.scheduler import Steps
from icltools.stages.fitting import claim, drop_demos
from icltools.stages.job import Job, finish, job
from icltools.tasks.example import Example

PROMPTS_IN_CACHE = 4
"""A search keeps its prompt in the cache, and about three times as much again for its candidates."""


@dataclass(frozen=True)
class Plan:
    """The options of `attack`, beside those of `score`."""

    recipe: str
    target: str | None = None
    query_budget: int | None = None
    retrieval: str = "frozen"
    pool: Path | None = None
    seed: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """The recipe's own."""


def attack(
    records: Iterable[Mapping[str, Any]], *, recipe: str, keep_going: bool = False, **options: Any
) -> Iterator[Record]:
    """The records in their attacked form. `options` takes those of `icl attack`."""
    scoring, plan = (
        {each.name: options.pop(each.name) for each in fields(kind) if each.name in options}
        for kind in (Scoring, Plan)
    )
    attacker = Attacker(Plan(recipe, **plan, options=options), Pipeline(Scoring(**scoring)))
    return finish(attack_jobs(records, [attacker], keep_going), records)


def attack_jobs(
    records: Iterable[Mapping[str, Any]], attackers: Sequence["Attacker"], keep_going: bool
) -> Iterator[Job]:
    return (attacker.job(record, keep_going) for record in unbroken(records) for attacker in attackers)


def share_options(plans: Sequence[Plan]) -> list[Plan]:
    """Plans that share options, each left with those it uses. One that none uses stays, to be refused."""
    unread = [_assemble(plan, DEFAULT_SEED)[1].unread for plan in plans]
    useless = set.intersection(*unread)
    return [
        replace(plan, options=without(plan.options, *own - useless))
        for plan, own in zip(plans, unread, strict=True)
    ]


def _assemble(
    plan: Plan, seed: int, device: str | None = None, dtype: str = "fp32"
) -> tuple[Attack, Options]:
    common = {"target": plan.target, "query_budget": plan.query_budget, "seed": seed}
    options = Options(f"the recipe {plan.recipe}", {**plan.options, **common}, device, dtype)
    if plan.recipe.startswith(bridge.PREFIX):
        built = bridge.recipe(plan.recipe, options)
    else:
        built = plugins.load("recipe", plan.recipe, RECIPES)(options)
    if not isinstance(built, Attack):
        raise UserError(f"the recipe {plan.recipe} must return an icltools.extend.Attack")
    for name in common:
        options.get(name)
    return built, options


class Attacker:
    def __init__(self, plan: Plan, pipeline: Pipeline) -> None:
        self.live = choose("--retrieval", plan.retrieval, {"frozen": False, "live": True})
        if plan.query_budget is not None and plan.query_budget < 1:
            raise UserError("--query-budget must be 1 or more")
        self.plan, self.pipeline = plan, pipeline
        self._retrievers = Retrievers(plan.pool and Path(plan.pool), pipeline.scoring.device)
        self._built: dict[tuple[int, str], tuple[Attack, Stage]] = {}
        self.build(DEFAULT_SEED)  # so that a wrong option shows before any input is read

    def build(self, seed: int, dtype: str = "fp32") -> tuple[Attack, Stage]:
        if (seed, dtype) not in self._built:
            name = self.plan.recipe
            built, options = _assemble(self.plan, seed, self.pipeline.scoring.device, dtype)
            options.refuse_unread()
            if self.live and built.edits_demos and built.blind:
                raise UserError(f"retrieving again would undo the edits of {name}; use --retrieval frozen")
            stage = {
                "stage": "attack",
                "recipe": name,
                **plugins.identity(name),
                "retrieval": self.plan.retrieval,
            }
            self._built[seed, dtype] = built, stage | options.used
        return self._built[seed, dtype]

    def job(self, record: Mapping[str, Any], keep_going: bool, identity: Any = None) -> Job:
        with located(place_of(record)):
            if "attack" in record:
                raise UserError("this record is already attacked; attack its clean form, or use `icl score`")
            judge, seed = self.pipeline.judge(record), seed_for(record, self.plan.seed)
        built, stage = self.build(seed, judge.stage["dtype"])
        work = partial(self._attack, built, seed)
        return job(record, {**stage, **judge.stage}, judge.run, work, keep_going, identity)

    def _attack(self, built: Attack, seed: int, record: Record) -> Steps[Record]:
        plan, example, judge = self.plan, Example.of(record), self.pipeline.judge(record)
        if not example.task.classes:
            raise UserError(f"{example.task.name} has no classes, so it can be scored but not attacked")
        goal = Goal(example.query.label, plan.target and example.task.check_class(plan.target, "--target"))
        retriever = self._retrievers.of(record) if self.live or built.edits_pool else None
        victim, model = self.pipeline.victim(record, example), self.pipeline.model(judge)
        if judge.stage.get("drop_demos"):
            example = Example.of(record := drop_demos(record, model))
        dropped = run_of(record).get("dropped_demos", 0)
        attempt = Attempt(example, goal, victim, seed, plan.query_budget, retriever, self.live, dropped)
        yield claim(example, model, PROMPTS_IN_CACHE * (8 if built.edits_demos or self.live else 1))
        outcome = yield from run(built, attempt)
        facts = {**run_of(record), "engine": model.engine.name, "tokens": attempt.tokens}
        return {**attacked_form(record, plan.recipe, outcome, attempt.queries), "run": facts}


def attacked_form(record: Record, recipe: str, outcome: Outcome, queries: int) -> Record:
    before, after = outcome.clean.example, outcome.best.example
    changed: Record = {name: text for name, text in after.query.texts.items() if text != record[name]}
    if after.demos != before.demos:
        changed["demos"] = [demo.to_json() for demo in after.demos]
    attack = {
        "recipe": recipe,
        "status": outcome.status,
        **({"reason": outcome.reason} if outcome.reason else {}),
        "queries": queries,
        "edits": [asdict(edit) for edit in outcome.best.edits],
        "clean": {**{name: record[name] for name in changed}, **outcome.clean.prediction.to_json()},
    }
    kept = without_predictions(without(record, "prompt") if changed else record)
    return {**kept, **changed, **outcome.best.prediction.to_json(), "attack": attack}
