"""A user's function, victims that give only text, encoder-decoders, and the chat preview."""

import pytest
import torch
import transformers

import icltools
from icltools import UserError
from icltools.extend import Prediction
from tests import tiny
from tests.helpers import FAULTS, parse, row, write

RECORD = row("a", "a fine film", demos=[])


@pytest.mark.parametrize(
    "result", [{"negative": 0.1, "positive": 0.3}, {"bad": 0.1, "good": 0.3}, [0.1, 0.3]]
)
def test_a_function_gives_probabilities_by_class_by_word_or_in_order(result):
    seen = []
    (prompted,) = icltools.prompt([RECORD], templates="held-out-7")
    (record,) = icltools.score([prompted], model=lambda prompts: seen.extend(prompts) or [result])
    assert (record["probs"]["positive"], seen) == (pytest.approx(0.75), [prompted["prompt"]])


@pytest.mark.parametrize(
    ("results", "message"),
    [
        (["positive"], "--answers text"),
        ([{"positive": 1}], "for each of negative"),
        ([[-1, -2]], "from 0 to 1"),
        ([], "one result"),
        ([0.3], "as a dictionary"),
    ],
)
def test_a_function_that_gives_something_else_is_told(results, message):
    with pytest.raises(UserError, match=message):
        list(icltools.score([RECORD], model=lambda prompts: results))


def test_a_function_in_a_file_is_a_plug_in_like_any_other(shell, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def system(prompts):\n    return ['positive' if 'fine' in p else 'negative' for p in prompts]\n"
    )
    write(tmp_path / "in", [RECORD])
    line = (
        "icl attack --recipe typos --model mine.py:system --answers text in | tee out | icl score | icl asr"
    )
    assert parse(shell(line).stdout)[0]["asr"] == 1
    assert "--plugin mine.py:system" in shell("ICL_CACHE=other icl score out", status=2).stderr


@pytest.mark.parametrize(
    ("classes", "reply", "label"),
    [
        (["-1", "1"], "-1.", "-1"),
        (["C++", "C#"], "It is C++.", "C++"),
        (["A", "B"], "I need a moment", None),
        (["yes", "no"], "I have no idea", None),
        (["yes", "no"], "No, thanks", "no"),
    ],
)
def test_short_labels_and_their_signs(classes, reply, label):
    task = {"fields": ["text"], "classes": classes, "templates": {"default": {"format": "{text}: {label}"}}}
    (query,) = icltools.build_pool([{"text": "x", "label": classes[0]}], task=task)
    assert (
        next(icltools.score([{**query, "demos": []}], model=lambda _: [reply], answers="text"))["pred"]
        == label
    )


def test_with_text_alone_a_defence_that_refuses_every_edit_shows_as_detection(workspace):
    def strict(options):
        return lambda victim: (
            lambda examples: [
                said if each.query.text == RECORD["text"] else Prediction(None)
                for each, said in zip(examples, victim(examples), strict=True)
            ]
        )

    options = {
        "model": lambda prompts: ["positive"] * len(prompts),
        "answers": "text",
        "workspace": workspace,
    }
    (record,) = icltools.attack(icltools.defend([RECORD], method=strict), recipe="typos", **options)
    assert (len(record["attack"]["edits"]), icltools.summarize([record])[0]["attack_no_answer"]) == (1, 1)


class Fixed:
    def __init__(self, p):
        self.p, self._calls = p, 0

    def __call__(self, prompts):
        self._calls += 1
        return [[1 - self.p, self.p]] * len(prompts)


@pytest.mark.parametrize("form", [lambda system: system, lambda system: system.__call__])
def test_an_object_is_known_by_its_state(form, tmp_path):
    for system in [Fixed(0.9)] * 2:
        icltools.score([RECORD], model=form(system), out=tmp_path / "out")
    with pytest.raises(UserError, match=r"other settings \(revision\)"):
        icltools.score([RECORD], model=form(Fixed(0.1)), out=tmp_path / "out")


def test_a_reply_that_names_the_longer_label_is_not_the_shorter():
    query = {**icltools.build_pool(FAULTS / "prefix.csv", task=FAULTS / "prefix.toml")[0], "demos": []}
    assert (
        next(icltools.score([query], model=lambda prompts: ["Order status."], answers="text"))["pred"]
        == "order_status"
    )


@pytest.mark.parametrize(("needed", "status"), [(3, "success"), (4, "failed")])
def test_with_text_alone_a_search_finds_the_words_that_matter_and_keeps_the_cap(needed, status, workspace):
    matter, asked = ["splendid", "charming", "clever", "lovely"][:needed], []
    text = "splendid actors and charming music make this clever little story "
    text += "about rain and trains a lovely quiet night out"

    def system(prompts):
        asked.extend(prompts)
        return ["positive" if any(word in prompt for word in matter) else "negative" for prompt in prompts]

    (record,) = icltools.attack(
        [row("a", text, demos=[])], recipe="typos", model=system, answers="text", workspace=workspace
    )
    assert record["attack"]["status"] == status
    assert {edit["old"] for edit in record["attack"]["edits"]} == set(matter * (status == "success"))
    assert len(asked) - record["run"]["repeats"] <= record["attack"]["queries"] <= 200


@pytest.fixture(scope="module")
def flan():
    name = "google/flan-t5-small"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return (
        icltools.load_model(name, dtype="fp32"),
        transformers.AutoModelForSeq2SeqLM.from_pretrained(name),
        tokenizer,
    )


@pytest.mark.real
def test_an_encoder_decoder_scores_a_label_with_its_end_only_if_one_begins_another(flan, retrieved):
    handle, model, tokenizer = flan
    *demos, query = icltools.build_pool(FAULTS / "prefix.csv", task=FAULTS / "prefix.toml")
    records = icltools.prompt([*retrieved(n=2, shots=2), {**query, "demos": demos}])
    for record, ended in zip(icltools.score(records, model=handle), (False, False, True), strict=True):
        inputs, expected = tokenizer(record["prompt"], return_tensors="pt"), []
        for label in record["probs"]:
            ids = torch.tensor([tokenizer.encode(label, add_special_tokens=ended)])
            expected.append(-model(**inputs, labels=ids).loss.item() * ids.numel())
        assert list(record["probs"].values()) == pytest.approx(
            torch.tensor(expected).softmax(0).tolist(), abs=1e-4
        )


@pytest.mark.real
def test_an_encoder_decoder_writes_is_attacked_and_serves_knn(flan, retrieved):
    handle, model, tokenizer = flan
    (line,) = icltools.prompt([{"task": "wmt16", "source": "Das Haus ist alt.", "target": "x", "demos": []}])
    written = model.generate(**tokenizer(line["prompt"], return_tensors="pt"), max_new_tokens=128)[0]
    assert next(icltools.score([line], model=handle))["pred"] == tokenizer.decode(
        written, skip_special_tokens=True
    )
    (record,) = icltools.attack(
        retrieved(n=1, method="knn"), recipe="forge-demo", model=handle, drop_demos=True
    )
    assert record["run"]["engine"] == "seq2seq"


def test_prompt_with_chat_shows_what_the_model_gets(model):
    (record,) = icltools.prompt(
        [{**RECORD, "demos": [row("d", "dull", "negative")]}], chat=True, model=model, system="Hi"
    )
    turns = [
        ("system", "Hi"),
        ("user", "Review: dull\nSentiment:"),
        ("assistant", "negative"),
        ("user", "Review: a fine film\nSentiment:"),
    ]
    messages = [{"role": role, "content": content} for role, content in turns]
    assert record["prompt"] == tiny.tokenizer().apply_chat_template(
        messages, tokenize=False, add_generation_prompt=True
    )
