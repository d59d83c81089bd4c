"""Several attacks in turn, until one succeeds, as in AutoAttack (Croce and Hein 2020)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from icltools.attacks import RECIPES
from icltools.attacks.attempt import Attempt, Search
from icltools.attacks.trial import Trial, best_of
from icltools.core.declared import declared
from icltools.core.options import Options
from icltools.core.scheduler import Steps


@dataclass(frozen=True)
class Ensemble:
    """Each member starts from the clean record. They share one budget, and the verdicts that it bought."""

    members: Mapping[str, Search]

    def __call__(self, attempt: Attempt, clean: Trial) -> Steps[Trial]:
        best = clean
        for name, search in self.members.items():
            best = best_of(best, (yield from search(attempt, clean)))
            if best.met:
                return best.noting(found_by=name)
            if attempt.out_of_budget or best.is_cut_short:
                break
        return best


def member(options: Options, name: str, **fixed: Any) -> Search:
    """A recipe, with the ensemble's options that it knows. Its models, rules and files join the setup."""
    part, shared = RECIPES.named(name), declared(type(options))
    own = declared(part.options)
    given = {key: getattr(options, key) for key in shared if key in own} | fixed
    attack, built = part.build(given, device=options.device, dtype=options.dtype, keeper=options.keeper)
    options.note(
        **{key: value for key, value in built.used.items() if key not in own or own[key].option.file}
    )
    return attack.search
