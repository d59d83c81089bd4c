"""Characters that print like ASCII ones, by Unicode's list of confusables."""

import unicodedata
from functools import cache

import regex

INVISIBLE = regex.compile(r"[\p{Cf}\p{Default_Ignorable_Code_Point}]")


@cache
def plain_form(character: str) -> str:
    """The ASCII character that it looks like, else itself."""
    from confusable_homoglyphs.confusables import confusables_data

    if (compatible := unicodedata.normalize("NFKC", character)).isascii():
        return compatible
    alike = next(
        (entry["c"] for entry in confusables_data.get(character, ()) if entry["c"].isascii()), character
    )
    return "I" if alike == "l" and character.isupper() else alike  # the list files I under l


def folded(text: str) -> str:
    """Without invisible characters, and with every look-alike in ASCII."""
    return text if text.isascii() else "".join(map(plain_form, INVISIBLE.sub("", text)))
