"""FormatSpread (Sclar et al. 2024): the same words in another format, by one random draw."""

from dataclasses import replace

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.trial import Trial
from icltools.core.options import Options
from icltools.core.scheduler import Steps
from icltools.core.traits import declares
from icltools.data.tasks.template import variants_of, varied


@declares(threat="format", needs=["prompt"], most_queries=2)
def recipe(options: Options) -> Attack:
    """The template with other separators, spacing and capitals. Another --seed gives another draw."""

    def search(attempt: Attempt, clean: Trial) -> Steps[Trial]:
        template = attempt.clean.template
        variant = attempt.rng("format").choice(variants_of(template))
        trials = yield from attempt.judge_forms([replace(attempt.clean, template=varied(template, variant))])
        return trials[0] if trials else clean

    return Attack(search, adaptive=False, guided=False)
