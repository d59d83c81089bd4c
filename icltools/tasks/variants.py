"""A template written a little differently: other separators, spacing and capitals, with the same words."""

import re
import string
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

from icltools.basics.errors import UserError
from icltools.tasks.template import Template

Variant = Mapping[str, str]
"""What stands for each `colon`, `line` break and `separator`, and the `case` of the template's words."""

COLONS = (": ", " : ", ":: ", " - ", " = ", ":\n")
LINES = ("\n", " ", " || ", "; ", " \n")
SEPARATORS = ("\n\n\n", "\n\n---\n\n", "\n\n###\n\n")
CASES: dict[str, Callable[[str], str]] = {"same": str, "upper": str.upper, "lower": str.lower}
USUAL = {"colon": ": ", "line": "\n", "case": "same"}


def varied(template: Template, variant: Any) -> Template:
    is_well_formed = isinstance(variant, Mapping) and all(
        isinstance(value, str) for value in variant.values()
    )
    if not is_well_formed or variant.keys() != {*USUAL, "separator"} or variant["case"] not in CASES:
        raise UserError("`template_variant` is not what icl writes; move your own value under `meta`")
    text = ""
    for literal, slot, _, _ in string.Formatter().parse(template.format):
        words = re.sub(r": |\n", lambda mark: variant["colon" if mark[0] == ": " else "line"], literal)
        text += CASES[variant["case"]](words).replace("{", "{{").replace("}", "}}")
        if slot is not None:
            text += f"{{{slot}}}"
    return replace(template, format=text, separator=variant["separator"], variant=dict(variant))


def variants_of(template: Template) -> list[Variant]:
    """All that give another prompt. A template in JSON would be spoilt by any change but the separator's."""
    return _variants(template.format, template.separator)


@cache
def _variants(format: str, separator: str) -> list[Variant]:
    template = Template("", format, {}, separator=separator)
    choices = [[USUAL[name]] for name in USUAL] if "{{" in format else [COLONS, LINES, CASES]
    by_prompt: dict[tuple[str, str], Variant] = {}
    for colon, line, case, between in product(*choices, [separator, *SEPARATORS]):
        variant = {"colon": colon, "line": line, "case": case, "separator": between}
        by_prompt.setdefault((varied(template, variant).format, between), variant)
    by_prompt.pop((format, separator), None)
    return list(by_prompt.values())
