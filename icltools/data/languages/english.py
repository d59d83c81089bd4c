"""English."""

import regex

from icltools.data.languages.english_words import is_stop_word
from icltools.data.languages.language import Language

NUMBER_WORD = (
    r"zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twenty|half|once|twice|first|second|third"
    r"|(thir|four|for|fif|six|seven|eigh|nine)(teen|ty)|(hundred|thousand|million|billion|dozen)s?"
)
NUMBER = regex.compile(rf"(?i)\d|\b({NUMBER_WORD})\b")
NEGATION = (
    r"no|not|never|none|nothing|nobody|nowhere|neither|nor|cannot|without|hardly|barely|scarcely"
    r"|\w*n['’]t|(do|does|did|is|was|ca|wo)nt"
)


class English(Language):
    key_rows = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
    negations_and_numbers = regex.compile(f"{NEGATION}|{NUMBER_WORD}")
    greetings = ("Hi, ", "Hello there,\n", "Good morning. ", "hey ")
    signatures = (" Thanks.", "\n\nRegards,\nSam", "\n\nSent from my phone", " thx")

    def knows(self, word: str) -> bool:
        from icltools.data.languages.wordnet import in_dictionary  # it takes a second to load

        return in_dictionary(word)

    def is_stop_word(self, word: str) -> bool:
        return is_stop_word(word)


ENGLISH = English("en")
