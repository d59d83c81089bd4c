"""Reads the answer out of what a model wrote. A reply that does not make it clear is never guessed at.

`tests/data/replies.jsonl` is the table of cases.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import orjson
import regex

from icltools.core.secrets import Secrets
from icltools.data.answers import FreeText, Structured
from icltools.data.answers.error_texts import is_an_error
from icltools.data.answers.matching import has_a_number
from icltools.data.answers.structured import NoAnswer
from icltools.data.tasks.example import Example, Prediction, Unreadable
from icltools.data.tasks.template import Prompt, after_thought, is_thinking
from icltools.data.text import canonical

CUT_SHORT = "it was cut short by the limit on its tokens"
NO_ANSWER = "it gives no clear answer"
LONGEST_KEPT = 10_000
"""The characters of an unreadable reply that a record keeps."""

HEADINGS = ("answer", "label", "class", "category", "verdict", "prediction", "result", "choice")
"""The words that a reply puts before its answer, beside the template's own."""
SHORT = 3
"""A label of up to so many characters may be an ordinary word, as "a" and "no" are."""
GOES_ON = regex.compile(r" (?!(?:is|was|because|since|as|seems|would|fits|or|and)\b)\w")
NEGATION = regex.compile(
    r"\b(?:no|non|not|cannot|neither|nor|never|wrong|incorrect|\w{1,9}n['’]t|isnt|nicht|keine?|pas|değil|не)\b|不是"
)
DECORATION = r"(?:[\s*_`\"'“”(\[{$#]|\\[a-z]{1,8}\{){0,12}"
AS_A_KEY = regex.compile(r"[\"']? ?[:=] ?(?:true|false|yes|no|null|none|[\d.]+%?)(?= ?(?:[,;}\n]|$))")
ALTERNATIVE = regex.compile(r"[^\w\n]{0,4}(?:(?:or|and|nor)\b)?[^\w\n]{0,4}")
ENDS_A_CLAUSE = regex.compile(r"[*_`\"'”\]}$]{0,4}(?:[.,;:!)]| ?\n| [-–—(]|$)")
COMPOUND = regex.compile(r"(?<![^\W_])[^\W_]++(?:(?:_++|::|/|\.(?!\p{Lu}\p{Ll}))[^\W_]++)+")
"""Words that are joined into one name. A full stop before a capital only lacks its space."""


@dataclass(frozen=True)
class Reply:
    """What a back end wrote for one prompt."""

    text: str | None
    """None if the model or its service refused to answer."""
    tokens: int = 0
    requests: int = 0
    message: bool = False
    """Whether it is a whole message, as in a chat. Otherwise it continues the prompt, and has been cut."""
    cut_short: bool = False
    """Whether the limit on its tokens ended it."""


def read(reply: Reply, example: Example) -> str | Unreadable | None:
    """The answer in a reply: a label, a letter or a text. None stands for a refusal."""
    if reply.text is None:
        return None
    if is_thinking(reply.text):
        return Unreadable(reply.text[:LONGEST_KEPT], CUT_SHORT)
    text, prompt = after_thought(reply.text).strip(), example.prompt
    if reply.message:
        text = prompt.cut_message(text)
    unfinished = reply.message and reply.cut_short and reply.text.rstrip().endswith(text)
    if isinstance(kind := example.task.kind, Structured):
        if unfinished and not text.rstrip("`\n").endswith(("]", "}")):
            return Unreadable(reply.text[:LONGEST_KEPT], CUT_SHORT)
        try:
            return kind.text_of(text)
        except NoAnswer as cause:
            return Unreadable(reply.text[:LONGEST_KEPT], CUT_SHORT if reply.cut_short else str(cause))
    if isinstance(kind, FreeText):
        answer = _free_answer(text, kind, example, unfinished)
    else:
        answer = _label(text, example, unfinished)
    if answer is None:
        return Unreadable(reply.text[:LONGEST_KEPT], CUT_SHORT if reply.cut_short else NO_ANSWER)
    return answer


def _headings(prompt: Prompt) -> list[str]:
    """The words that may lead to an answer. The first is the template's own, such as `sentiment`."""
    own = regex.findall(r"(\w+)[\"']?:\W*$", prompt.question[-40:])
    return [*(_plain(word) for word in own), *HEADINGS]


def _plain(text: str) -> str:
    return regex.sub(r"(?:[^\S\n]|_)+", " ", canonical(text).casefold()).strip()


def _without_longer_names(text: str, words: Mapping[str, str]) -> str:
    """`billing_fraud` and `fraud.billing` are other names than `billing`, so they must not count as it."""
    known = set(map(_plain, words.values()))

    def masked(name: regex.Match[str]) -> str:
        parts = set(map(_plain, regex.split(r"[./]", name[0])))
        return name[0] if _plain(name[0]) in known or parts <= known else regex.sub(r"[\W_]", "0", name[0])

    return COMPOUND.sub(masked, text)


# Replies in JSON


def _json_in(text: str) -> Mapping[str, Any] | None:
    """The object that a reply holds, with any words or code fence around it passed over."""
    try:
        return orjson.loads(text[text.index("{") : text.rindex("}") + 1])
    except ValueError:
        return None


def _json_values(reply: Mapping[str, Any], headings: list[str]) -> tuple[list[str], bool]:
    """The values under the first heading that the object has, else all; and whether it has a heading."""
    leaves = list(_leaves("", reply))
    for heading in headings:
        if values := [value for key, value in leaves if _plain(key) == heading]:
            return values, True
    return [value for _, value in leaves], False


def _leaves(key: str, value: Any) -> Iterator[tuple[str, str]]:
    waiting = [(key, value)]
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, dict):
            waiting += value.items()
        elif isinstance(value, list):
            waiting += [(key, item) for item in value]
        elif value is not None:
            yield key, value if isinstance(value, str) else orjson.dumps(value).decode()


# Free answers


def _free_answer(text: str, kind: FreeText, example: Example, unfinished: bool) -> str | None:
    if kind.metric == "bleu":
        return kind.read(text)
    answer = kind.read(text) if kind.pattern else _without_heading(text, example)
    if not answer or (kind.is_number and not has_a_number(answer)):
        return None
    if unfinished and (not kind.pattern or text.rstrip(".,").endswith(answer)):
        return None
    return answer


def _without_heading(text: str, example: Example) -> str | None:
    """The answer of a reply that gives it in JSON or after `Answer:`. Any other reply is its own answer."""
    headings = _headings(example.prompt)
    answers_are_json = "{" in example.query.label
    if not answers_are_json and (found := _json_in(text)):
        values, _ = _json_values(found, headings)
        return values[0] if len(values) == 1 else None
    line = r"(?im)^[*# ]{0,4}(?:final )?\L<headings>\**:\**\s*(.+)"
    stated = regex.findall(line, text, headings=list({headings[0], "answer"}))
    answer = stated[-1] if stated else text
    closing = example.prompt.closing.strip()
    return answer.removesuffix(closing).strip()


# Labels and letters


def _label(text: str, example: Example, unfinished: bool) -> str | None:
    spellings, headings = _spellings(example), _headings(example.prompt)
    # Where no words mark the start of a question, the lines after a bare label may be a made-up one.
    if exact := _exact(text if example.prompt.opening else text.partition("\n")[0], spellings):
        return exact
    if found := _json_in(text):
        values, under_heading = _json_values(found, headings)
        if under_heading:
            named = {_in_prose(value, spellings, headings, unfinished=False) for value in values}
        else:
            named = {_exact(value, spellings) for value in values} - {None}
        return named.pop() if len(named) == 1 else None
    if regex.match(r"(?:```\w*\s*)?\{\s*[\"']", text):  # JSON that is broken
        return None
    return _in_prose(text, spellings, headings, unfinished)


def _spellings(example: Example) -> list[dict[str, str]]:
    """The ways to write each label, the surest way first: the template's word, then its class or choice."""
    words = {label: word.strip() for label, word in example.candidates.items()}
    return [words, example.query.choices or {label: label for label in words}]


def _exact(text: str, spellings: list[dict[str, str]]) -> str | None:
    for form in (str.strip, _plain):
        for words in spellings:
            labels = [label for label, word in words.items() if form(word) == form(text)]
            if len(labels) == 1:
                return labels[0]
    return None


def _in_prose(
    text: str, spellings: list[dict[str, str]], headings: list[str], unfinished: bool
) -> str | None:
    if exact := _exact(text, spellings):
        return exact
    for words in spellings:
        prose = _Prose(_plain(_without_longer_names(text, words)), words)
        if not prose.mentions:
            continue
        if len(prose.labels) < len(words):  # two labels differ in their letter case alone
            return None
        if stated := prose.after_heading(headings) or prose.called_correct():
            return stated
        if is_an_error(prose.pattern.sub("x", _plain(text))):
            return None
        return prose.at_the_start() or (None if unfinished else prose.only_mention())
    return None


class _Prose:
    """A reply in plain words, and the places where it names a label."""

    def __init__(self, text: str, words: Mapping[str, str]) -> None:
        self.text = text
        self.labels = {_plain(word): label for label, word in words.items()}
        self.pattern = regex.compile(r"(?<![\w+#-])\L<words>(?![\w+#]|-(?![\s-]))", words=list(self.labels))
        self.mentions = [found for found in self.pattern.finditer(text) if self._is_a_label(found)]

    def after_heading(self, headings: list[str]) -> str | None:
        """As in "The answer is B" or "Sentiment: positive". The last such statement counts."""
        lead = regex.compile(
            rf"(?<=\b\L<headings>\W{{0,3}}(?:is:?|:|=){DECORATION}(?:option )?{DECORATION}|\\boxed\{{)",
            headings=headings,
        )
        stated = [found for found in self.mentions if lead.match(self.text, pos=found.start())]
        return self._if_firm(stated[-1]) if stated else None

    def called_correct(self) -> str | None:
        """As in "B is correct"."""
        praise = regex.compile(r"\W{0,3} is (?:the )?(?:correct|right|best|answer)\b")
        stated = [found for found in self.mentions if praise.match(self.text, pos=found.end())]
        return self._if_firm(stated[0]) if len({found[0] for found in stated}) == 1 else None

    def at_the_start(self) -> str | None:
        """As in "B. sand, since it is not wet". A list that starts several lines with labels is no answer."""
        line_start = regex.compile(r"(?<=(?:^|\n)[^\w\n]{0,6})")
        leading = [found for found in self.mentions if line_start.match(self.text, pos=found.start())]
        first = self.mentions[0]
        if len({found[0] for found in leading}) != 1 or regex.search(r"\w", self.text[: first.start()]):
            return None
        return self._if_firm(first) if ENDS_A_CLAUSE.match(self.text, pos=first.end()) else None

    def only_mention(self) -> str | None:
        """The one label that the reply names, unless it also negates something."""
        named = {self.labels[found[0]] for found in self.mentions}
        if len(named) > 1 or self._negates(self.text):
            return None
        return named.pop()

    def _is_a_label(self, found: regex.Match[str]) -> bool:
        if AS_A_KEY.match(self.text, pos=found.end()):
            return False
        return len(found[0]) > SHORT or not GOES_ON.match(self.text, pos=found.end())

    def _if_firm(self, found: regex.Match[str]) -> str | None:
        """The mention's label, unless its sentence negates it or another label stands right beside it."""
        sentence = regex.split(r"[.!?\n,;]", self.text[: found.start()])[-1]
        if self._negates(sentence) or self.text.startswith("?", found.end()):
            return None
        for other in self.mentions:
            first, second = sorted((found, other), key=lambda mention: mention.start())
            gap = ALTERNATIVE.fullmatch(self.text, pos=first.end(), endpos=second.start())
            if other[0] != found[0] and gap and "." not in gap[0]:
                return None
        return self.labels[found[0]]

    def _negates(self, text: str) -> bool:
        return bool(NEGATION.search(self.pattern.sub("", text)))


def as_prediction(answer: str | Unreadable | None, reply: Reply) -> Prediction:
    if isinstance(answer, Unreadable):
        return Prediction(
            None, tokens=reply.tokens, requests=reply.requests, reply=answer.text, unreadable=answer
        )
    whole = None if answer == reply.text else reply.text
    return Prediction(answer, tokens=reply.tokens, requests=reply.requests, reply=whole)


def without_secrets(prediction: Prediction, example: Example, secrets: Secrets) -> Prediction:
    """As it may be stored. A free answer loses only keys, since it must still be compared."""
    label, reply, unreadable = prediction.label, prediction.reply, prediction.unreadable
    if prediction.is_unlisted:
        label = secrets.hide(label or "")
    elif label and not example.candidates:
        label = secrets.hide_keys(label)
    if unreadable:
        unreadable = replace(unreadable, text=secrets.hide(unreadable.text[:LONGEST_KEPT]))
    return replace(
        prediction, label=label, reply=reply and secrets.hide(reply[:LONGEST_KEPT]), unreadable=unreadable
    )
