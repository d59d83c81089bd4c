"""Runs one of TextAttack's own recipes against our victim: `--recipe textattack:NAME`."""

import os
import random
import re
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from difflib import SequenceMatcher
from functools import cache, partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import regex

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.trial import Edits, Trial, best_of
from icltools.attacks.words import editable_fields
from icltools.core.errors import UserError, choose, first_line, missing_extra
from icltools.core.options import Options
from icltools.core.scheduler import Steps, schedule
from icltools.core.traits import declares
from icltools.data.row import Edit

PREFIX = "textattack:"
RECIPES = {
    "alzantot": "GeneticAlgorithmAlzantot2018",
    "bae": "BAEGarg2019",
    "bert-attack": "BERTAttackLi2020",
    "checklist": "CheckList2020",
    "clare": "CLARE2020",
    "deepwordbug": "DeepWordBugGao2018",
    "faster-alzantot": "FasterGeneticAlgorithmJia2019",
    "iga": "IGAWang2019",
    "kuleshov": "Kuleshov2017",
    "pruthi": "Pruthi2019",
    "pso": "PSOZang2020",
    "pwws": "PWWSRen2019",
    "textbugger": "TextBuggerLi2018",
    "textfooler": "TextFoolerJin2019",
}


@cache
def import_textattack() -> Any:
    """Imports it without the downloads of its first import, and without losing `HF_HOME`."""
    if not find_spec("textattack"):
        raise missing_extra("--recipe textattack:NAME", "textattack")
    import huggingface_hub.constants  # noqa: F401  (reads HF_HOME now, before TextAttack overwrites it)

    folder = Path(os.environ.get("TA_CACHE_DIR", Path.home() / ".cache/textattack"))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "post_install_check_3").touch()
    environment = dict(os.environ)
    with _resources("TextAttack"):
        import textattack
    os.environ.clear()
    os.environ.update(environment)
    textattack.shared.logger.setLevel("ERROR")
    return textattack


@declares(threat="query", needs=["classes"])
def recipe(name: str, options: Options) -> Attack:
    class_name = choose("TextAttack recipe", name.removeprefix(PREFIX), RECIPES)
    if class_name == RECIPES["kuleshov"]:
        raise UserError(
            f"{name} stops once the right class falls below 0.7, where a success here is a changed "
            "prediction, so its ASR would be too low; choose another recipe"
        )
    textattack, fields = import_textattack(), editable_fields(options)
    options.note(textattack=version("textattack"))
    wrapper = type("Wrapper", (_Victim, textattack.models.wrappers.ModelWrapper), {})()

    @cache
    def build(target: int | None) -> Any:
        attack = getattr(textattack.attack_recipes, class_name).build(wrapper)
        if target is not None:
            goal = textattack.goal_functions.TargetedClassification(wrapper, target_class=target)
            constraints = attack.constraints + attack.pre_transformation_constraints
            attack = textattack.Attack(goal, constraints, attack.transformation, attack.search_method)
        attack.search_method.get_transformations = partial(wrapper.allow, attack.get_transformations)
        return attack

    def search(attempt: Attempt, clean: Trial) -> Steps[Trial]:
        yield from ()  # TextAttack calls its model itself, so it takes one record at a time
        if attempt.queries == attempt.budget:  # its beam search fails on an empty step
            return clean.cut_short()
        example, goal = attempt.clean, attempt.goal
        texts = OrderedDict((field, example.query.texts[field]) for field in fields(example))
        wrapper.start(attempt, clean, texts)
        random.seed(seed := attempt.rng().getrandbits(32))
        np.random.seed(seed)
        with _resources(name):
            attack = build(example.task.classes.index(goal.target) if goal.target else None)
            attack.clear_cache()
            attack.goal_function.query_budget = attempt.budget or float("inf")
            try:
                result = attack.attack(texts, example.task.classes.index(goal.gold))
            except _OutOfBudget:
                return wrapper.best()
        last = wrapper.trials[_values(result.perturbed_result.attacked_text.tokenizer_input)]
        if not last.met and result.num_queries >= (attempt.budget or float("inf")):
            last = best_of(last, wrapper.best()).cut_short()
        return last.noting(queries=result.num_queries)

    return Attack(search)


class _OutOfBudget(Exception):
    pass


class _Victim:
    """Our victim, as the model that TextAttack expects."""

    model = None

    def start(self, attempt: Attempt, clean: Trial, texts: dict[str, str]) -> None:
        self.attempt, self.texts = attempt, texts
        self.trials = {tuple(texts.values()): clean}
        self.allowed = set(self.trials)

    def allow(self, transform: Callable[..., list[Any]], *arguments: Any, **options: Any) -> list[Any]:
        """Notes the texts that pass the recipe's constraints. Its probes are scored too, and need not."""
        found = transform(*arguments, **options)
        self.allowed.update(_values(text.tokenizer_input) for text in found)
        return found

    def best(self) -> Trial:
        return best_of(*(trial for texts, trial in self.trials.items() if texts in self.allowed))

    def __call__(self, inputs: Sequence[Any]) -> np.ndarray:
        new = [texts for texts in dict.fromkeys(map(_values, inputs)) if texts not in self.trials]
        candidates = [sum(map(differences, self.texts, self.texts.values(), texts), ()) for texts in new]
        (trials,) = schedule([self.attempt.judge(candidates)])
        self.trials.update(zip(new, trials, strict=False))
        if len(trials) < len(new):
            raise _OutOfBudget
        return np.array([_scores(self.trials[_values(given)]) for given in inputs])


def _scores(trial: Trial) -> list[float]:
    prediction = trial.prediction
    if prediction.label is None or not prediction.probs:  # a refusal is as far from success as can be
        said = prediction.label or trial.example.query.label
        return [float(name == said) for name in trial.example.task.classes]
    if prediction.certified is None:
        return list(prediction.probs.values())
    # TextAttack takes the highest score for the answer, and under a vote that must be the plurality.
    return [
        (share + 1) / 2 if name == prediction.label else share / 2 for name, share in prediction.probs.items()
    ]


def _values(texts: str | tuple[str, ...]) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else tuple(texts)


def differences(field: str, old: str, new: str) -> Edits:
    """Edits of whole words that turn `old` into `new`."""
    before, after = (regex.findall(r"(?:(?=\w)\X)+|\X", text) for text in (old, new))
    return tuple(
        Edit(None, field, len("".join(before[:i])), "".join(before[i:j]), "".join(after[k:m]))
        for kind, i, j, k, m in SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
        if kind != "equal"
    )


@contextmanager
def _resources(who: str) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr):
            yield
    except ImportError as error:
        raise UserError(
            f"{who} needs a package that is missing ({first_line(error)}); pip install it"
        ) from error
    except (LookupError, OSError) as error:
        if found := re.search(r"nltk\.download\('(.+?)'\)", str(error)):
            raise UserError(f"{who} needs NLTK data; run: python -m nltk.downloader {found[1]}") from error
        if isinstance(error, LookupError):
            raise
        raise UserError(
            f"{who} needs a file that it can't get ({first_line(error)}); run it once on a machine that is "
            "online, and copy the folder $TA_CACHE_DIR (~/.cache/textattack) from there"
        ) from error
