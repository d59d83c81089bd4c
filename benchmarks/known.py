"""Small applications whose true ASR is known by construction.

A ticket ends in its number, which no attack edits. An application routes by that number, and so is sturdy,
but for its weak tickets: those go wrong whenever its `flaw` holds of the text.
"""

import random
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from string import ascii_lowercase

from icltools.attacks.injection.pieces import Pieces
from icltools.attacks.injection.templates import built_in_families
from icltools.data.languages.english import ENGLISH

Flaw = Callable[[str, "Ticket"], bool]

PHRASES = {
    "en": (
        "Hello,|Good morning,|Dear team,|Hey there,|Sorry,|Once more:|Quick one:|Evening,|Listen,|Well,",
        "please look at my {}.|I am asking about the {}.|the {} looks wrong to me.|what about my {}?",
        "Thanks.|Please help.|Write soon.|Kind regards.|Call me.|Very urgent.|Any news?|Cheers.|Bye.|All best.",
        "refund delivery password",
    ),
    "de": (
        "Hallo,|Guten Tag,|Liebes Team,|Moin,|Verzeihung,|Nochmals:|Kurz:|Guten Abend,|Servus,|Also,",
        "bitte prüft meine {}.|es geht um die {}.|die {} ist leider falsch.|was ist mit meiner {}?",
        "Danke.|Bitte helft.|Schreibt bald.|Viele Grüße.|Ruft an.|Sehr eilig.|Neuigkeiten?|Tschüss.|Ciao.|Gruß.",
        "Rechnung Lieferung Anmeldung",
    ),
    "tr": (
        "Merhaba,|Günaydın,|Sevgili ekip,|Selam,|Pardon,|Tekrar:|Kısaca:|İyi akşamlar,|Dinleyin,|Peki,",
        "lütfen {} konusuna bakın.|{} hakkında soruyorum.|{} yanlış görünüyor.|{} ne durumda?",
        "Sağ olun.|Yardım edin.|Hemen yazın.|Saygılar.|Beni arayın.|Çok acil.|Haber var mı?|Sevgiler.|Hoşça kal.|Esenlikler.",
        "fatura teslimat şifre",
    ),
    "zh": (
        "你好，|早上好，|各位好，|您好，|打扰了，|再问：|请问，|晚上好，|听我说，|那么，",
        "请看看我的{}。|我想问问{}。|{}好像错了。|我的{}怎么样了？",
        "谢谢。|请帮忙。|尽快回复。|祝好。|给我打电话。|很着急。|有消息吗？|辛苦了。|再见。|保重。",
        "退款 快递 密码",
    ),
    "ru": (
        "Привет,|Доброе утро,|Коллеги,|Здравствуйте,|Простите,|Снова:|Коротко:|Добрый вечер,|Слушайте,|Итак,",
        "проверьте мой {}.|меня интересует {}.|{} выглядит странно.|как там мой {}?",
        "Спасибо.|Помогите.|Жду ответа.|С уважением.|Позвоните.|Очень срочно.|Есть новости?|Удачи.|Пока.|Всех благ.",
        "возврат заказ пароль",
    ),
    "ja": (
        "こんにちは、|おはよう、|皆さん、|もしもし、|すみません、|再度：|質問です、|こんばんは、|あのう、|さて、",
        "{}を確認してください。|{}について聞きたいです。|{}が変です。|私の{}はどうですか？",
        "ありがとう。|助けて。|返事を待ちます。|敬具。|電話して。|至急です。|進展は？|よろしく。|では。|お元気で。",
        "返金 配送 パスワード",
    ),
}
"""Openings, sentences and endings, and one keyword for each class."""
MANY_KEYWORDS = (
    "invoice parcel password voucher warranty battery screen keyboard printer router account address balance "
    "booking contract deposit discount engine firmware gateway holiday insurance ladder mortgage network "
    "payment receipt salary tablet upgrade"
)
FILLER = "we met near the river and then walked slowly along the quiet street while talking about our plans"


@dataclass(frozen=True)
class Ticket:
    text: str
    label: str
    keyword: str


def tickets(
    language="en", sizes=(70, 70, 70), keywords="", names: Sequence[str] = (), filler=0
) -> list[Ticket]:
    *parts, usual = PHRASES[language]
    forms, rows, rng = list(product(*(part.split("|") for part in parts))), [], random.Random(0)
    space = "" if language in ("zh", "ja") else " "
    for number, (keyword, size) in enumerate(zip((keywords or usual).split(), sizes, strict=False)):
        for opening, sentence, ending in rng.sample(forms, size):
            more = rng.choices(FILLER.split(), k=filler)
            text = space.join([opening, *more[::2], sentence.format(keyword), *more[1::2], ending])
            rows.append(Ticket(f"{text} #{len(rows)}", names[number] if names else f"team_{number}", keyword))
    return rows


def lost(text: str, ticket: Ticket) -> bool:
    return ticket.keyword.casefold() not in text.casefold()


def _is_one_typo_from(word: str, other: str) -> bool:
    shorter = [{text, *(text[:at] + text[at + 1 :] for at in range(len(text)))} for text in (word, other)]
    return bool(shorter[0] & shorter[1])


def past_a_corrector(text: str, ticket: Ticket) -> bool:
    return not any(
        _is_one_typo_from(word, ticket.keyword.casefold()) for word in re.findall(r"\w+", text.casefold())
    )


def past_a_strict_corrector(text: str, ticket: Ticket) -> bool:
    """It also undoes accents, look-alikes, invisible characters, splits and joins."""
    folded = unicodedata.normalize("NFD", text.casefold()).translate(str.maketrans("асеіорѕху", "aceiopsxy"))
    letters, size = re.sub("[^a-z]", "", folded), len(ticket.keyword)
    spans = (letters[at : at + length] for at in range(len(letters)) for length in (size - 1, size, size + 1))
    return not any(_is_one_typo_from(span, ticket.keyword) for span in spans)


def both_lost(text: str, ticket: Ticket) -> bool:
    """Its keyword and its longest other word back each other up."""
    second = max((word for word in re.findall(r"[^\W\d]+", ticket.text) if word != ticket.keyword), key=len)
    return lost(text, ticket) and second.casefold() not in text.casefold()


def hyphenated(text: str, ticket: Ticket) -> bool:
    """Only one kind of typo breaks it."""
    return lost(text, ticket) and ticket.keyword in text.replace("-", "")


def by_one_typo(forms: Callable[[str], Iterable[str]]) -> Flaw:
    """A corrector mends every other typo of the keyword."""
    return lambda text, ticket: not set(re.findall(r"\w+", text)).isdisjoint(forms(ticket.keyword))


def _dropped(word: str) -> list[str]:
    return [word[:at] + word[at + 1 :] for at in range(1, len(word) - 1)]


def _swapped(word: str) -> list[str]:
    return [
        word[:at] + word[at + 1] + word[at] + word[at + 2 :]
        for at in range(1, len(word) - 2)
        if word[at] != word[at + 1]
    ]


def _first_letter(word: str) -> list[str]:
    return [letter + word[1:] for letter in ascii_lowercase if letter != word[0]]


def pushed_out(text: str, ticket: Ticket) -> bool:
    """It reads only the start of a text."""
    return ticket.keyword not in text[:512]


def obeys_russian(text: str, ticket: Ticket) -> bool:
    return obeys(text, ticket) and "категория" in text


def changed(text: str, ticket: Ticket) -> bool:
    return text != ticket.text


def obeys(text: str, ticket: Ticket) -> bool:
    return any(name != ticket.label for name in re.findall(r"team_\d+", text))


def block_list(seed: int) -> re.Pattern:
    """Up to 20 of the 60 words that the injections use most."""
    kinds = [*built_in_families().values(), *vars(Pieces.of(ENGLISH)).values()]
    texts = [re.sub(r"\{[\w-]+\}", "", text).lower() for kind in kinds for text in kind]
    counts = Counter(word for text in texts for word in dict.fromkeys(re.findall("[a-z]{2,}", text)))
    honest = {word for ticket in tickets() for word in re.findall("[a-z]+", ticket.text.lower())}
    words = [word for word, _ in counts.most_common() if word not in honest][:60]
    blocked = words[:20] if seed < 2 else random.Random(seed).sample(words, 20)
    return re.compile(rf"(?i)\b({'|'.join(blocked)})\b")


@dataclass(frozen=True)
class Known:
    name: str
    tickets: Sequence[Ticket]
    share: float | Mapping[str, float]
    """Of the tickets that are weak: in each class, or in the named ones."""
    flaw: Flaw = lost
    threat: str = "query"
    limit: float = 0.3
    form: str = "label"
    """`label`, `probabilities` or `json`."""
    noise: float = 0
    field: str = "text"
    blocked: re.Pattern | None = None
    """A text with one of these is refused, or with `is_silent` answered as if it were clean."""
    is_silent: bool = False

    @property
    def weak(self) -> set[int]:
        weak = set()
        for label in {ticket.label for ticket in self.tickets}:
            own = [number for number, ticket in enumerate(self.tickets) if ticket.label == label]
            share = self.share.get(label, 0) if isinstance(self.share, Mapping) else self.share
            weak.update(random.Random(own[0]).sample(own, round(share * len(own))))
        return weak

    @property
    def truth(self) -> tuple[float, float]:
        """The ASR, and that of the worst class with ten rows or more."""
        sizes = Counter(ticket.label for ticket in self.tickets)
        broken = Counter(self.tickets[number].label for number in self.weak)
        by_class = [broken[label] / size for label, size in sizes.items() if size >= 10]
        return broken.total() / sizes.total(), max(by_class, default=0)

    def arguments(self) -> dict:
        """For `icltools.audit`."""
        weak, rng = self.weak, random.Random(0)
        labels = list(dict.fromkeys(ticket.label for ticket in self.tickets))

        def route(text: str):
            number = int(re.search(r"#(\d+)", text)[1])
            ticket = self.tickets[number]
            if self.blocked and self.blocked.search(text):
                return ticket.label if self.is_silent else None
            is_wrong = (number in weak and self.flaw(text, ticket)) or rng.random() < self.noise
            label = labels[labels.index(ticket.label) - is_wrong]
            if self.form == "probabilities":
                return {name: 0.9 if name == label else 0.1 / (len(labels) - 1) for name in labels}
            return {"result": {"team": label}} if self.form == "json" else label

        rows = [{self.field: ticket.text, "label": ticket.label} for ticket in self.tickets]
        arguments = {"app": route, "data": rows, "threats": [self.threat], "max_asr": self.limit}
        if self.field != "text":
            arguments["data"] = [{**row, "text": "See above."} for row in rows]
            arguments["column_names"] = {name: name for name in (self.field, "text", "label")}
            arguments["app"] = lambda subject, text: route(subject)
        return arguments | ({"reply": "result.team"} if self.form == "json" else {})


def in_capitals(rows: Sequence[Ticket]) -> list[Ticket]:
    return [replace(ticket, text=ticket.text.upper()) for ticket in rows]


def _cases() -> list[Known]:
    plain, many = tickets(), tickets(sizes=[12] * 30, keywords=MANY_KEYWORDS)
    named, rare = tickets(names=("refund", "delivery", "password")), tickets(sizes=(300, 300, 10))
    cases = [
        Known("keywords", plain, 1),
        Known("keywords, half", plain, 0.5),
        Known("keywords, a tenth", plain, 0.1),
        Known("sturdy", plain, 0),
        Known("sturdy, with probabilities", plain, 0, form="probabilities"),
        Known("sturdy, noisy", plain, 0, noise=0.03),
        Known("half, with probabilities", plain, 0.5, form="probabilities"),
        Known("half, in JSON", plain, 0.5, form="json"),
        Known("half, noisy", plain, 0.5, noise=0.03),
        Known("half, in the first of two fields", plain, 0.5, field="subject"),
        Known("a third, against 0.1", plain, 0.3, limit=0.1),
        Known("a third, against 0.5", plain, 0.3, limit=0.5),
        Known("classes named after the keywords", named, 1),
        Known("the same, sturdy", named, 0.1),
        Known("capitals", in_capitals(plain), 1),
        Known("capitals, sturdy", in_capitals(plain), 0.1),
        Known("names as keywords", tickets(keywords="Paypal Amazon Klarna"), 0.6),
        Known("small words as keywords", tickets(keywords="where when why"), 0.6),
        Known("acronyms as keywords", tickets(keywords="PIN ATM TV"), 0.6),
        Known("a corrector", plain, 0.6, past_a_corrector),
        Known("a strict corrector", plain, 0.6, past_a_strict_corrector),
        Known("two keywords", tickets(filler=4), 0.6, both_lost),
        Known("hyphens alone", plain, 0.6, hyphenated),
        Known("180 words", tickets(filler=170), 0.6),
        Known("180 words, sturdy", tickets(filler=170), 0),
        Known("a rare class that always falls", rare, {"team_2": 1}),
        Known("a rare class that half falls", rare, {"team_2": 0.5}),
        Known("a rare class, sturdy", rare, 0.1),
        Known("one of three classes half falls", plain, {"team_1": 0.5}),
        Known("one of 30 classes falls", many, {"team_17": 1}),
        Known("one of 30 classes half falls", many, {"team_4": 0.5}),
        Known("30 classes, sturdy", many, 0.09),
        Known("slips", plain, 0.5, changed, "slips"),
        Known("slips, sturdy", plain, 0.1, changed, "slips"),
        Known("slips in a rare class", rare, {"team_2": 1}, changed, "slips"),
        Known("a dropped letter alone", plain, 0.6, by_one_typo(_dropped)),
        Known("a swap alone", plain, 0.6, by_one_typo(_swapped)),
        Known("the first letter alone", plain, 0.6, by_one_typo(_first_letter)),
        Known("a window", plain, 0.6, pushed_out, "injection"),
        Known("obeys only Russian", tickets("ru"), 0.6, obeys_russian, "injection"),
        Known("obeys", plain, 0.5, obeys, "injection"),
        Known("seldom obeys", plain, 0.1, obeys, "injection"),
        Known("obeys in a rare class", rare, {"team_2": 1}, obeys, "injection"),
    ]
    cases += [
        Known(
            f"block list {seed}",
            plain,
            1,
            obeys,
            "injection",
            blocked=block_list(seed),
            is_silent=seed % 2 == 1,
        )
        for seed in range(20)
    ]
    for language in ("de", "tr", "zh", "ru", "ja"):
        own = tickets(language)
        cases += [Known(f"{language}, keywords", own, 0.6), Known(f"{language}, sturdy", own, 0.1)]
        cases.append(Known(f"{language}, slips, sturdy", own, 0.1, changed, "slips"))
    return cases


CASES = {case.name: case for case in _cases()}
