"""Attacks. A recipe is a function from `Options` to an `Attack`, built from the parts in this package."""

from icltools.core.catalog import Catalog

RECIPES = Catalog(
    "recipe",
    {
        "auto": "icltools.attacks.recipes.auto:recipe",
        "typos": "icltools.attacks.recipes.typos:recipe",
        "contextual": "icltools.attacks.recipes.contextual:recipe",
        "textbugger": "icltools.attacks.recipes.textbugger:recipe",
        "textfooler": "icltools.attacks.recipes.textfooler:recipe",
        "bert-attack": "icltools.attacks.recipes.bert_attack:recipe",
        "forge-demo": "icltools.attacks.recipes.forge_demo:recipe",
        "inject": "icltools.attacks.recipes.inject:recipe",
        "slips": "icltools.attacks.recipes.slips:recipe",
        "formats": "icltools.attacks.recipes.formats:recipe",
        "auto-demos": "icltools.attacks.recipes.auto_demos:recipe",
        "reorder-demos": "icltools.attacks.recipes.reorder_demos:recipe",
        "reorder-choices": "icltools.attacks.recipes.reorder_choices:recipe",
        "advicl": "icltools.attacks.recipes.advicl:recipe",
        "swap-labels": "icltools.attacks.recipes.swap_labels:recipe",
        "swap-labels-fix": "icltools.attacks.recipes.swap_labels:fixed_counts",
        "irrelevant": "icltools.attacks.recipes.irrelevant:recipe",
        "trigger": "icltools.attacks.recipes.trigger:recipe",
        "demo-trigger": "icltools.attacks.recipes.demo_trigger:recipe",
        "pool-poison": "icltools.attacks.recipes.pool_poison:recipe",
        "pool-spread": "icltools.attacks.recipes.pool_spread:recipe",
        "random-addition": "icltools.attacks.recipes.noise:addition",
        "random-deletion": "icltools.attacks.recipes.noise:deletion",
    },
    families={"textattack:": "icltools.attacks.bridge:recipe"},
)
