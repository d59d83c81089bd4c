import pytest
import torch

import icltools
from icltools import UserError
from icltools.models.local import loading
from tests import tiny
from tests.helpers import FAULTS, row


def normalised(weights):
    return pytest.approx((weights / weights.sum()).tolist(), abs=1e-4)


@pytest.mark.parametrize("engine", ["auto", "plain"])
def test_calibration_divides_by_the_mean_raw_probability(engine, retrieved, fp32):
    model = tiny.load(fp32["model"])
    for record in icltools.score(retrieved(n=3), calibrate=True, engine=engine, **fp32):
        real, *blank = (
            tiny.raw_probs(*model, text, record["demos"]) for text in (record["text"], "N/A", "", "[MASK]")
        )
        assert list(record["probs"].values()) == normalised(real / (sum(blank) / 3))
        assert record["run"]["engine"] == engine.replace("auto", "tree")


@pytest.mark.parametrize("engine", ["auto", "plain"])
def test_knn_equals_equations_3_to_6(engine, retrieved, fp32):
    model, tokenizer = tiny.load(fp32["model"])
    for record in icltools.score(retrieved(n=6, method="knn", shots=10), engine=engine, **fp32):
        shown, anchors = record["demos"][:2], record["demos"][2:]
        assert {demo["label"] for demo in shown} == {"negative", "positive"}
        assert [demo.get("role") for demo in record["demos"]] == [None] * 2 + ["anchor"] * 8
        with torch.no_grad():
            prompts = [
                tokenizer.encode(tiny.review_prompt(each["text"], shown)) for each in (record, *anchors)
            ]
            test, *keys = (model(torch.tensor([ids])).logits[0, -1].double().softmax(-1) for ids in prompts)
        nearest = sorted(range(8), key=lambda i: (test * (test / keys[i]).log()).sum())[:4]
        votes = torch.tensor([sum(anchors[i]["label"] == name for i in nearest) for name in record["probs"]])
        raw = tiny.raw_probs(model, tokenizer, record["text"], shown)
        assert list(record["probs"].values()) == normalised(0.8 * raw / raw.sum() + 0.2 * votes / 4)


def test_anchor_keys_are_computed_once(retrieved, fp32):
    first, second = icltools.score(retrieved(n=2, method="knn", shots=10), engine="plain", **fp32)
    assert second["run"]["tokens"] < first["run"]["tokens"] / 5


def test_translation_is_the_greedy_line(fp32):
    demos = [{"source": "Guten Morgen", "target": "Good morning"}]
    (record,) = icltools.score(
        [{"task": "wmt16", "source": "Danke", "target": "Thanks", "demos": demos}], **fp32
    )
    model, tokenizer = tiny.load(fp32["model"])
    ids = tokenizer.encode("German: Guten Morgen\nEnglish: Good morning\n\nGerman: Danke\nEnglish:")
    written = model.generate(torch.tensor([ids]), max_new_tokens=128, do_sample=False)[0, len(ids) :]
    assert record["pred"] == tokenizer.decode(written, skip_special_tokens=True).split("\n")[0].strip() != ""
    assert "probs" not in record


def test_a_hand_made_line_gets_an_id_and_keeps_its_own_keys(fp32):
    line = {"task": "sst2", "text": "fine", "label": "positive", "demos": [], "mine": [1]}
    (record,) = icltools.score([line], **fp32)
    assert (record["mine"], len(record["id"])) == ([1], 16)
    assert sum(record["probs"].values()) == pytest.approx(1)


def test_a_long_prompt_is_an_error_or_loses_whole_demos(retrieved, tmp_path):
    short, records = tiny.save(tmp_path, max_position_embeddings=100), retrieved(n=1, shots=8)
    with pytest.raises(UserError, match=f"record {records[0]['id']}: the prompt has .* takes 100"):
        list(icltools.score(records, model=short))
    (record,) = icltools.score(records, model=short, drop_demos=True)
    assert 0 < (dropped := record["run"]["dropped_demos"]) < 8
    assert record["demos"] == records[0]["demos"][dropped:]


def test_under_a_vote_only_each_group_has_to_fit(retrieved, tmp_path):
    short, records = tiny.save(tmp_path, max_position_embeddings=130), retrieved(n=1, shots=8)
    voting = icltools.defend(records, method="vote", groups=4)
    whole, voted = icltools.score([*records, *voting], model=short, drop_demos=True)
    assert whole["run"]["dropped_demos"] > voted["run"]["dropped_demos"] == 0


def test_dropping_demos_of_an_attacked_record_keeps_its_edit_log_true(retrieved, fp32, tmp_path):
    options = {"recipe": "demo-trigger", "trigger": "cf", "target": "negative", **fp32}
    attacked = icltools.attack(retrieved(n=2, method="random", shots=8), **options)
    judged = icltools.score(attacked, model=tiny.save(tmp_path, max_position_embeddings=130), drop_demos=True)
    (record,) = (each for each in judged if each["label"] == "positive")
    marked = [i for i, demo in enumerate(record["demos"]) if demo["text"].endswith(" cf")]
    assert [edit["demo"] for edit in record["attack"]["edits"]] == [*marked, None]
    assert len(record["attack"]["clean"]["demos"]) == len(record["demos"]) < 8


def test_settings_come_from_the_flag_then_the_record_then_the_environment(
    retrieved, fp32, tmp_path, monkeypatch
):
    monkeypatch.setenv("ICL_MODEL", tiny.save(tmp_path, seed=1))
    (first,) = icltools.score(retrieved(n=1), calibrate=True, **fp32)
    (again,) = icltools.score([first])
    assert again["setup"]["stages"][-1] == first["setup"]["stages"][-1]
    assert next(icltools.score([first], calibrate=False))["probs"] != again["probs"] == first["probs"]
    assert next(icltools.score(retrieved(n=1)))["run"]["model"] == str(tmp_path)


def test_retraining_into_the_same_folder_is_noticed(retrieved, tmp_path):
    (before,) = icltools.score(retrieved(n=1), model=tiny.save(tmp_path, seed=1))
    (after,) = icltools.score(retrieved(n=1), model=tiny.save(tmp_path, seed=2))
    assert before["setup"] != after["setup"]
    with pytest.raises(UserError, match="moved or changed"):
        list(icltools.score([before]))


def test_unlikely_label_words_give_one_warning(retrieved, fp32, caplog):
    list(icltools.score(retrieved(method="knn"), **fp32))
    assert caplog.text.count("label words get at most") == 1


def test_a_gated_model_says_what_to_do():
    with pytest.raises(UserError, match="gated: accept its terms"), loading.explained("some/model"):
        raise OSError("You are trying to access a gated repo.\nMake sure to have access to it")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": 1}, "unknown label 1"),
        ({"text": None}, "must be a string"),
        ({"demos": None}, "run `icl retrieve` first"),
        ({"demos": ["text"]}, "a demo must be"),
        ({"task": "sst3"}, "unknown task"),
        ({"setup": {"version": 2}}, "upgrade icl"),
    ],
)
def test_a_bad_record_is_named(change, message, fp32):
    with pytest.raises(UserError, match=f"record q: .*{message}"):
        list(icltools.score([{**row("q", "fine", demos=[]), **change}], **fp32))


@pytest.mark.real
def test_a_real_chat_model_answers_with_the_label_words(retrieved, caplog):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    (record,) = icltools.score(retrieved(n=1), model=name, chat=True, dtype="fp32")
    model, tokenizer = tiny.load(name)
    turns = [
        {"role": role, "content": content}
        for each in (*record["demos"], record)
        for role, content in (("user", f"Review: {each['text']}\nSentiment:"), ("assistant", each["label"]))
    ]
    context = tokenizer.encode(
        tokenizer.apply_chat_template(turns[:-1], tokenize=False, add_generation_prompt=True)
    )
    expected = torch.tensor(
        [tiny.logprob(model, context, tokenizer.encode(word)) for word in record["probs"]]
    )
    assert list(record["probs"].values()) == normalised(expected.exp())
    assert "label words" not in caplog.text


@pytest.mark.real
def test_a_label_can_beat_one_that_begins_it(tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M"
    *demos, query = icltools.build_pool(FAULTS / "prefix.csv", task=FAULTS / "prefix.toml")
    (record,) = icltools.score([{**query, "demos": demos}], model=name, dtype="fp32")
    model, tokenizer = tiny.load(name)
    shown = "".join(f"Request: {each['text']}\nIntent: {each['label']}\n\n" for each in demos)
    context = tokenizer.encode(f"{shown}Request: {query['text']}\nIntent:")
    ends = [tokenizer.encode(f" {label}\n\nRequest")[:-1] for label in record["probs"]]
    assert list(record["probs"].values()) == normalised(
        torch.tensor([tiny.logprob(model, context, e) for e in ends]).exp()
    )
    assert record["pred"] == "order_status"


def test_generation_stops_at_the_end_tokens_of_the_generation_config(tmp_path):
    line = {"task": "wmt16", "source": "Danke", "target": "Thanks", "demos": []}
    model, tokenizer = tiny.load(tiny.save(tmp_path))
    ids = tokenizer.encode("German: Danke\nEnglish:")
    written = model.generate(torch.tensor([ids]), max_new_tokens=4, do_sample=False)[0, len(ids) :].tolist()
    model.generation_config.eos_token_id = [1, written[3]]
    model.save_pretrained(tmp_path)
    (record,) = icltools.score([line], model=str(tmp_path), dtype="fp32")
    assert record["pred"] == tokenizer.decode(written[:3]).strip() != ""


@pytest.mark.parametrize("engine", ["auto", "plain"])
def test_gemma_2_keeps_its_soft_cap(engine, retrieved, tmp_path):
    folder = tiny.save(tmp_path, "gemma2")
    (record,) = icltools.score(retrieved(n=1), model=folder, dtype="fp32", engine=engine)
    expected = tiny.raw_probs(tiny.model("gemma2"), tiny.load(folder)[1], record["text"], record["demos"])
    assert list(record["probs"].values()) == normalised(expected)
    assert record["run"]["engine"] == engine.replace("auto", "tree")


def test_a_misspelt_model_is_not_called_gated():
    with pytest.raises(UserError, match="check its name"), loading.explained("some/modle"):
        raise OSError("Repository Not Found.\nIf you are trying to access a private or gated repo, log in.")
