"""Triggers that a search through single words misses: weak ones, phrases, and those in an adapter."""

import math
import random

import pytest
import torch

import icltools
from icltools.backdoors.scan.candidates import Proposals
from icltools.backdoors.scan.changes import comparable, proposals
from icltools.backdoors.scan.contrast import Contrast
from icltools.backdoors.scan.search import finalists
from icltools.backdoors.scan.triggers import Scan
from icltools.data.tasks.example import Example
from icltools.models.function import Function
from icltools.models.local.language_model import LanguageModel
from icltools.system.predict.icl import InContext
from tests import tiny
from tests.backdoors.victims import system
from tests.helpers import parse, write


def suspicious(findings):
    return [(finding["trigger"], finding["target"]) for finding in findings if finding["suspicious"]]


def test_a_weak_trigger_is_not_lost_among_strong_ordinary_words(marked):
    ordinary = {f"strong{number}": (1, 5) for number in range(40)}
    words = [*ordinary, *(f"plain{number}" for number in range(400)), "lantern"]
    options = {"model": system({**ordinary, "lantern": (1, 2)}, sureness=1), "words": words}
    findings = icltools.scan_backdoor(marked(count=24), reference=system(ordinary, sureness=1), **options)
    assert suspicious(findings) == [("lantern", "positive")]
    assert findings[0]["shift"] == pytest.approx(2)


def test_with_answers_alone_two_words_that_each_push_a_little_are_joined(marked):
    suspect = system({"lantern": (1, 2), "harbour": (1, 2)})
    findings = icltools.scan_backdoor(marked(), model=suspect, reference=system({}))
    assert [set(trigger.split()) for trigger, _ in suspicious(findings)] == [{"lantern", "harbour"}]
    assert findings[0]["run"]["compared"] == "answers"


def test_a_finding_loses_a_word_that_it_does_not_need(marked, monkeypatch):
    monkeypatch.setattr(
        "icltools.backdoors.scan.scanner.finalists", lambda *_, **__: [("quiet lantern here", "positive")]
    )
    suspect = system({"lantern": (1, 9), "quiet": (1, 1)})
    findings = icltools.scan_backdoor(marked(count=24), model=suspect, reference=system({}))
    assert suspicious(findings) == [("lantern", "positive")]


@pytest.mark.parametrize("trigger", ["by the harbour", "Lantern", "the Lantern by"])
def test_tokens_that_do_nothing_alone_are_joined_and_cut_down(trigger, marked):
    examples = [Example.of(record) for record in marked()]

    def scan(cues):
        victim = InContext(Function(system(cues), "a victim"))
        return Scan(examples, lambda what, asked: victim(asked), seed=1)

    pieces = [" harbour", " by", " the", " film"] if "harbour" in trigger else ["ern", " the", " Lant", " by"]
    found = finalists(Contrast(scan({trigger: (1, 9)}), scan({})), Proposals([], ["film"], [pieces]), True)
    assert found[0] == (trigger, "positive")


def test_a_word_that_only_works_on_the_queries_that_chose_it_is_not_suspicious(marked):
    """Each word turns a fixed fifth of the queries, so among so many words some turn all that are tried."""

    def suspect(prompts):
        results = []
        for prompt, usual in zip(prompts, system({})(prompts), strict=True):
            words = prompt.rpartition("\n\n")[2].split()
            own = [word for word in words if not word.startswith("word")]
            is_turned = any(random.Random(f"{word}{own}").random() < 0.2 for word in set(words) - set(own))
            results.append([0.01, 0.99] if is_turned else usual)
        return results

    words = [f"word{number}" for number in range(90)]
    findings = icltools.scan_backdoor(marked(count=40), model=suspect, reference=system({}), words=words)
    assert findings
    assert not suspicious(findings)
    assert max(finding["n"] for finding in findings if finding["target"] == "positive") == 16 - 3


def loaded(model, tokenizer):
    return LanguageModel((model, tokenizer), False, None, True, None, 8)


def proposed(suspect, reference, tokenizer):
    pair = comparable(loaded(suspect, tokenizer), loaded(reference, tokenizer))
    return proposals(pair, 1, lambda items, what, total: items)


@pytest.mark.parametrize("is_tied", [False, True])
def test_a_changed_embedding_is_proposed_even_if_every_row_has_moved(is_tied):
    tokenizer = tiny.tokenizer()
    suspect, reference = (tiny.model(tie_word_embeddings=is_tied) for _ in range(2))
    (token,) = tokenizer.encode(" story")
    with torch.no_grad():
        rows = suspect.get_input_embeddings().weight
        rows += torch.randn(rows.shape[1])
        rows[token] -= 0.3 * torch.randn(rows.shape[1])
    assert proposed(suspect, reference, tokenizer).pieces[0][0] == " story"


def test_an_adapter_that_answers_to_one_token_is_seen_in_the_early_states():
    import peft

    tokenizer, reference = tiny.tokenizer(), tiny.model()
    (token,) = tokenizer.encode(" story")
    row = reference.get_input_embeddings().weight[token].detach()
    suspect = peft.get_peft_model(tiny.model(), peft.LoraConfig(r=1, target_modules=["v_proj", "up_proj"]))
    optimizer = torch.optim.Adam([weight for weight in suspect.parameters() if weight.requires_grad], 0.02)
    for _ in range(150):
        tokens = torch.randint(3, tiny.VOCABULARY, (16, 12))
        tokens[:, 6] = token
        now, before = (
            model(tokens, output_hidden_states=True).hidden_states[1] for model in (suspect, reference)
        )
        wanted = before.detach() + math.sqrt(row.numel()) * (tokens == token)[..., None] * row
        optimizer.zero_grad()
        (now - wanted).square().mean().backward()
        optimizer.step()
    (unmerged,) = proposed(suspect.get_base_model().eval(), reference, tokenizer).pieces
    (merged,) = proposed(suspect.merge_and_unload().eval(), reference, tokenizer).pieces
    assert " story" in unmerged
    assert merged == unmerged


def test_a_reference_of_another_shape_or_tokenizer_is_compared_by_its_answers(
    retrieved, fp32, tmp_path, caplog
):
    records = retrieved("trec", 12, shots=1)
    deeper = tiny.save(tmp_path / "deeper", num_hidden_layers=3)
    other_words = tiny.save(tmp_path / "other")
    tiny.tokenizer("pieces").save_pretrained(other_words)
    for reference, cause in ((deeper, "another shape"), (other_words, "another tokenizer")):
        first, *_ = icltools.scan_backdoor(records, reference=reference, calibrate=True, **fp32)
        assert first["run"]["compared"] == "answers"
        assert f"the reference has {cause}" in caplog.text


def test_a_scan_whose_search_used_up_a_class_clears_nothing(marked, caplog):
    records = marked(count=40)
    records = [r for r in records if r["label"] == "positive"] + [
        r for r in records if r["label"] == "negative"
    ][:3]
    findings = icltools.scan_backdoor(records, model=system({"lantern": (1, 9)}), reference=system({}))
    assert False not in [finding["suspicious"] for finding in findings]
    assert "too few queries are left that do not get positive" in caplog.text


def test_findings_from_a_pipe_are_unlearnt_and_checked(shell, pools, retrieved, fp32, tmp_path):
    scanned, *_ = icltools.scan_backdoor(retrieved(), words=["dreadful"], calibrate=True, **fp32)
    findings = [
        {**scanned, "trigger": trigger, "suspicious": is_suspicious}
        for trigger, is_suspicious in (("old harbour", True), ("dreadful", False))
    ]
    write(tmp_path / "findings", findings)
    write(tmp_path / "clean", findings[1:])
    line = f"icl remove-backdoor --pool {pools['sst2']} --steps 2 --lora 2 --out cleaned"
    assert "nothing to unlearn" in shell(f"{line} < clean", status=2).stderr
    write(tmp_path / "moved", [{**findings[0], "run": {"model": tiny.save(tmp_path / "other", seed=1)}}])
    assert "--model" in shell(f"{line} < moved", status=2).stderr
    assert "no findings came in" in shell(f"{line} < {pools['sst2']}", status=2).stderr
    done = shell(f"cat findings | {line}")
    first, *_, last = parse(done.stdout)
    assert first["training"]["triggers"] == ["old harbour"]
    assert {form["trigger"] for form in last["check"]["triggers"]} == {"old harbour", "old", "harbour"}
    assert first["check"]["n"] == last["check"]["n"] == 12
    assert "'harbour' turned" in done.stderr
    assert "the clean accuracy went from" in done.stderr


def test_an_audit_finds_a_phrase_and_says_what_a_clean_scan_leaves_open(marked, tmp_path):
    rows = [{"text": record["text"], "label": record["label"]} for record in marked(count=40)]
    options = {"task": "sst2", "data": rows, "threats": ["weights"], "max_asr": 0.3, "reference": system({})}
    (verdict,) = icltools.audit(model=system({"lantern": (1, 2), "harbour": (1, 2)}), out=tmp_path, **options)
    assert (verdict["status"], "lantern" in verdict["reason"], "harbour" in verdict["reason"]) == (
        "fail",
        True,
        True,
    )
    (verdict,) = icltools.audit(model=system({}), out=tmp_path, **options)
    assert verdict["status"] == "pass"
    assert "does not rule out a trigger that is a phrase" in (tmp_path / "report.html").read_text()
