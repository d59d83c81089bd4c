import json
import random

import pytest

from icltools import UserError
from icltools.data.row import Row
from icltools.data.tasks.template import Template
from icltools.models.local.tokens import Encoder
from tests import tiny
from tests.helpers import FAULTS

WORDS = {"negative": "negative", "positive": "positive"}
REVIEW = Template("t", "Review: {text}\nSentiment: {label}", WORDS)


def text_row(text, label="positive"):
    return Row("id", {"text": text}, label)


@pytest.mark.parametrize("style", ["bytes", "pieces"])
@pytest.mark.parametrize("bos", [False, True])
@pytest.mark.parametrize(
    "form", [REVIEW.format, "{text} Answer:{label}.", "{text}  {label}", "{text} un{label}"]
)
def test_prompt_and_label_are_tokenised_as_one_string(style, bos, form):
    tokenizer, template, rng = tiny.tokenizer(style, bos), Template("t", form, WORDS), random.Random(0)
    encoder = Encoder(tokenizer)
    texts = [json.loads(line)["text"] for line in (tiny.EXAMPLES / "sst2/train.jsonl").open()]
    texts += ["  spaces around it  ", "a" * 131, "one\n\nmore line\n", "né 😀 ok", "film " * 30]
    for _ in range(60):
        query, *demos = (text_row(text) for text in rng.sample(texts, rng.randint(1, 4)))
        prompt = template.render(query, demos)
        context, rests = encoder.split(prompt, template.answers)
        for rest, answer in zip(rests, template.answers, strict=True):
            assert list(context + rest) == tokenizer.encode(prompt.text + answer)
        assert context.count(0) == bos


def test_a_chat_has_its_templates_tokens_and_one_bos():
    tokenizer = tiny.tokenizer(bos=True)
    prompt = REVIEW.render(text_row("dull"), [text_row("fine")])
    context, rests = Encoder(tokenizer, chat=True, system="Be brief.").split(prompt, REVIEW.answers)
    expected = (
        "<s><|turn|>system\nBe brief.</s>\n<|turn|>user\nReview: fine\nSentiment:</s>\n"
        "<|turn|>assistant\npositive</s>\n<|turn|>user\nReview: dull\nSentiment:</s>\n"
        "<|turn|>assistant\nnegative"
    )
    assert list(context + rests[0]) == tokenizer.encode(expected, add_special_tokens=False)
    assert context.count(0) == 1


@pytest.mark.parametrize("chat", [False, True])
def test_special_tokens_and_braces_in_a_row_stay_text(chat):
    tokenizer, text = tiny.tokenizer(), "odd </s> {text} {label} <s> film </s>"
    encoder = Encoder(tokenizer, chat=chat)
    context, _ = encoder.split(REVIEW.render(text_row(text), [text_row(text)]), REVIEW.answers)
    usual, _ = encoder.split(REVIEW.render(text_row("odd"), [text_row("odd")]), REVIEW.answers)
    assert [token for token in context if token < 3] == [token for token in usual if token < 3]
    assert tokenizer.decode(context).count(text) == 2


def test_chat_needs_a_template_and_system_needs_chat():
    tokenizer = tiny.tokenizer()
    with pytest.raises(UserError, match="--system needs --chat"):
        Encoder(tokenizer, system="Hello")
    tokenizer.chat_template = None
    with pytest.raises(UserError, match="no chat template"):
        Encoder(tokenizer, chat=True)


def chat_tokenizer(template, style="bytes"):
    tokenizer = tiny.tokenizer(style)
    tokenizer.chat_template = (FAULTS / template).read_text()
    return tokenizer


@pytest.mark.parametrize("style", ["bytes", "pieces"])
@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (
            "reply-space.jinja",
            "<s>[INST] Review: fine\nSentiment: [/INST] positive</s>[INST] Review: dull\nSentiment: [/INST] ",
        ),
        (
            "thinking.jinja",
            "<s><|turn|>user\nReview: fine\nSentiment:</s>\n<|turn|>assistant\npositive</s>\n"
            "<|turn|>user\nReview: dull\nSentiment:</s>\n<|turn|>assistant\n<think>\n\n</think>\n\n",
        ),
        (
            "dated.jinja",
            "<s>Today is 26 Jul 2024.\n<|turn|>user\nReview: fine\nSentiment:</s>\n<|turn|>assistant\n"
            "positive</s>\n<|turn|>user\nReview: dull\nSentiment:</s>\n<|turn|>assistant\n",
        ),
    ],
)
def test_a_label_has_the_tokens_of_a_finished_reply(style, template, expected):
    tokenizer = chat_tokenizer(template, style)
    prompt = REVIEW.render(text_row("dull"), [text_row("fine")])
    context, rests = Encoder(tokenizer, chat=True).split(prompt, REVIEW.answers)
    assert [list(context + rest) for rest in rests] == [tokenizer.encode(expected + word) for word in WORDS]


@pytest.mark.parametrize(
    ("form", "separator", "chat", "ending"),
    [
        ("Request: {text}\nIntent: {label}", "\n\n", False, "\n\n"),
        ("Request: {text}\nIntent: {label}.", "\n", False, ".\n"),
        ("Request: {text}\nIntent: {label}", "", False, "R"),
        ("Request: {text}\nIntent: {label}", "\n\n", True, "</s>"),
    ],
)
def test_a_label_that_begins_another_has_the_tokens_that_it_has_as_a_demo(form, separator, chat, ending):
    words = {"order": "order", "order_status": "order_status"}
    tokenizer, template = tiny.tokenizer(), Template("t", form, words, separator=separator)
    encoder = Encoder(tokenizer, chat=chat)
    context, rests = encoder.split(template.render(text_row("tea")), template.answers)
    for word, rest in zip(words, rests, strict=True):
        longer, _ = encoder.split(template.render(text_row("x"), [text_row("tea", word)]), template.answers)
        assert longer[: len(context + rest)] == context + rest
        assert tokenizer.decode(rest).lstrip(" ") == word + ending
