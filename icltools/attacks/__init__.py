"""Attacks. A recipe is a function from `Options` to an `Attack`, built from the parts in this package."""

from icltools.parts import Catalog

RECIPES = Catalog(
    "recipe",
    {
        "textbugger": "icltools.attacks.recipes.textbugger:recipe",
        "textfooler": "icltools.attacks.recipes.textfooler:recipe",
        "bert-attack": "icltools.attacks.recipes.bert_attack:recipe",
        "advicl": "icltools.attacks.recipes.advicl:recipe",
        "swap-labels": "icltools.attacks.recipes.swap_labels:recipe",
        "swap-labels-fix": "icltools.attacks.recipes.swap_labels:fixed_counts",
        "irrelevant": "icltools.attacks.recipes.irrelevant:recipe",
        "trigger": "icltools.attacks.recipes.trigger:recipe",
        "demo-trigger": "icltools.attacks.recipes.demo_trigger:recipe",
        "pool-poison": "icltools.attacks.recipes.pool_poison:recipe",
        "random-addition": "icltools.attacks.recipes.noise:addition",
        "random-deletion": "icltools.attacks.recipes.noise:deletion",
    },
    families={"textattack:": "icltools.attacks.bridge:recipe"},
)
