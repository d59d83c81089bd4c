"""Architectures and checkpoints that need more than a plain causal model does."""

import json
from pathlib import Path

import pytest
import torch
import transformers

import icltools
from icltools import UserError
from icltools.backdoors.training.start import trainable
from icltools.models.local import loading
from tests import tiny
from tests.helpers import row

DEMOS = [row("d", "a long and rather dull film about rain", "negative")]
RECORDS = [row(word, f"a {word} film", demos=DEMOS) for word in ("fine", "warm", "flat")]
TEXT = {"vocab_size": tiny.VOCABULARY, "initializer_range": 0.3, "pad_token_id": None, **tiny.GROUPED}
ROPE = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}
MAMBA = {"mamba_d_ssm": 32, "mamba_n_heads": 4, "mamba_d_head": 8, "mamba_d_state": 4, "mamba_chunk_size": 8}
CONFIGS = {
    "lfm2": {**TEXT, "layer_types": ["conv", "full_attention"]},
    "falcon_h1": {**TEXT, **MAMBA},
    "llama4_text": {**TEXT, "intermediate_size_mlp": 48, "num_local_experts": 2},
    "mistral3": {
        "text_config": {**TEXT, "model_type": "mistral"},
        "vision_config": {**tiny.SMALL, "model_type": "pixtral", "head_dim": 8},
    },
    "qwen3_vl": {
        "text_config": {**TEXT, "rope_parameters": ROPE},
        "vision_config": {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2},
    },
}


def saved(family, folder):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **CONFIGS[family])
    reads_images = "vision_config" in CONFIGS[family]
    kind = transformers.AutoModelForImageTextToText if reads_images else transformers.AutoModelForCausalLM
    (model := kind.from_config(config).eval()).save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)
    return model


def assert_plain_probabilities(scored, model):
    for record in scored:
        expected = tiny.raw_probs(model, tiny.tokenizer(), record["text"], DEMOS)
        assert list(record["probs"].values()) == pytest.approx((expected / expected.sum()).tolist(), abs=1e-4)


@pytest.mark.parametrize("family", ["lfm2", "falcon_h1", "mistral3", "qwen3_vl"])
def test_hybrid_caches_and_models_that_read_images_reuse_prefixes(family, tmp_path):
    model = saved(family, tmp_path)
    scored = list(icltools.score(RECORDS, model=tmp_path, dtype="fp32"))
    assert_plain_probabilities(scored, model)
    assert scored[0]["run"]["engine"] == "linear"


def test_an_offloaded_model_runs_or_says_why_not(model, tmp_path, monkeypatch):
    places = {"model": "disk", "lm_head": "cpu"}
    offloaded = transformers.AutoModelForCausalLM.from_pretrained(
        model, device_map=places, offload_folder=tmp_path
    )
    with pytest.raises(UserError, match="offloaded"):
        icltools.load_model(offloaded, tokenizer=tiny.tokenizer())
    monkeypatch.setattr(loading, "load_weights", lambda settings: offloaded)
    assert_plain_probabilities(icltools.score(RECORDS, model=model, dtype="fp32"), tiny.load(model)[0])


@pytest.mark.parametrize("method", ["gptq", "awq", "bitsandbytes", "compressed-tensors"])
def test_a_quantised_checkpoint_without_its_library_gets_one_message(method, tmp_path):
    path = Path(tiny.save(tmp_path), "config.json")
    quantised = {
        "quant_method": method,
        "bits": 4,
        **({"load_in_4bit": True} if method == "bitsandbytes" else {}),
    }
    path.write_text(json.dumps({**json.loads(path.read_text()), "quantization_config": quantised}))
    with pytest.raises(UserError, match=r"library that is missing|quantised"):
        icltools.load_model(tmp_path)


def test_the_label_is_scored_after_an_empty_thought_that_only_a_new_reply_has(tmp_path):
    tokenizer = tiny.tokenizer()
    tokenizer.chat_template = tiny.CHAT.replace("assistant\n", "assistant\n<|channel>thought\n<channel|>")
    tiny.save(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    (record,) = icltools.prompt([{**RECORDS[0], "demos": []}], chat=True, model=tmp_path)
    question = [{"role": "user", "content": "Review: a fine film\nSentiment:"}]
    assert record["prompt"] == tokenizer.apply_chat_template(
        question, tokenize=False, add_generation_prompt=True
    )


@pytest.mark.parametrize(("family", "rank"), [("gemma3", None), ("gemma3", 2), ("llama4_text", 2)])
def test_every_weight_that_is_trained_gets_a_gradient(family, rank, tmp_path):
    """On several processes, one that gets none is an error."""
    tiny.save(tmp_path, family) if family == "gemma3" else saved(family, tmp_path)
    model = trainable(loading.Checkpoint(str(tmp_path)), rank, seed=1)
    model(input_ids=torch.arange(3, 40)[None]).logits.sum().backward()
    trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    assert trained and [name for name, weight in trained.items() if weight.grad is None] == []
