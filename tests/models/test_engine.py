import random
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

import icltools
from icltools.models.local import attention, choice, tree
from icltools.models.local.choice import build_engine
from icltools.models.local.engine import Request
from icltools.models.local.loading import resolve_device
from icltools.models.local.plain import PlainEngine
from icltools.models.local.tree import TreeEngine
from tests import tiny

SAMPLE = tuple(range(10, 34))
OTHERS = {"mamba": "plain", "cohere2": "linear", "bloom": "linear"}


def variants(length, count, seed=0):
    """Prompts that differ in one token, with labels of one token and of several that share their first."""
    rng = random.Random(seed)
    base = [rng.randrange(3, tiny.VOCABULARY) for _ in range(length)]
    places = [rng.randrange(length) for _ in range(count)]
    contexts = [base, *([*base[:i], rng.randrange(3, tiny.VOCABULARY), *base[i + 1 :]] for i in places)]
    return [Request(tuple(context), ((5,), (6, 7), (6, 8, 9))) for context in contexts]


def check(model, requests, results):
    for request, result in zip(requests, results, strict=True):
        expected = [tiny.logprob(model, request.context, each) for each in request.continuations]
        assert result.logprobs == pytest.approx(expected, abs=1e-4)


def nodes(requests):
    paths = {request.context + each[:-1] for request in requests for each in request.continuations}
    return len({path[:end] for path in paths for end in range(1, len(path) + 1)})


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_each_family_equals_a_plain_pass_below_at_and_past_its_window(family):
    engine = build_engine(tiny.model(family).to(resolve_device(None)), SAMPLE, batch_tokens=37)
    assert engine.name == OTHERS.get(family, "tree")
    for length in (1, tiny.WINDOW - 3, tiny.WINDOW, tiny.WINDOW + 1, 3 * tiny.WINDOW):
        requests = variants(length, 4, seed=length)
        check(tiny.model(family), requests, engine(requests[:2]) + engine(requests[2:]))


@pytest.mark.parametrize("family", ["llama", "gpt2", "gpt_neo"])
def test_a_long_prefix_gets_its_own_attention_and_the_same_scores(family, monkeypatch):
    prefixes, two_parts = [], attention._in_two_parts
    monkeypatch.setattr(attention, "LONG_PREFIX", 20)
    monkeypatch.setattr(
        attention, "_in_two_parts", lambda *a: prefixes.append(a[0][1].shape[2]) or two_parts(*a)
    )
    engine = TreeEngine(tiny.model(family), 32, 1000)
    requests = [replace(each, context=SAMPLE + each.context) for each in variants(12, 8)]
    check(tiny.model(family), requests, engine(requests))
    assert min(prefixes) >= len(SAMPLE)


def test_every_packed_family_is_tested():
    assert set(tiny.FAMILIES) - attention.FAMILIES == set(OTHERS)
    assert set(tiny.FAMILIES) >= attention.FAMILIES


def test_a_model_that_fails_the_check_at_load_steps_down(monkeypatch, caplog):
    sound = attention._fused
    monkeypatch.setattr(
        attention, "_fused", lambda q, k, v, mask, *rest: sound(q, k, v, mask.clamp(0), *rest)
    )
    assert build_engine(tiny.model(), SAMPLE).name == "linear"
    assert "failed its check" in caplog.text


def test_attention_by_products_equals_the_fused_kernel():
    rows = 2 * attention.PRODUCT_ROWS + 7
    q, k, v = torch.randn(1, 2, rows, 8), torch.randn(1, 2, 40, 8), torch.randn(1, 2, 40, 8)
    mask = torch.where(torch.rand(rows, 40) < 0.6, 0.0, -torch.inf)
    arguments = (q, k, v, mask, 0.3, None)
    torch.testing.assert_close(attention._by_products(*arguments), attention._fused(*arguments))


@pytest.mark.parametrize("family", sorted(attention.FAMILIES))
def test_each_family_passes_the_check_in_bf16(family):
    assert build_engine(tiny.model(family).to(torch.bfloat16), SAMPLE).name == "tree"


def test_rotations_that_depend_on_the_length_step_down():
    model = tiny.model(rope_scaling={"rope_type": "dynamic", "factor": 2.0})
    assert build_engine(model, SAMPLE).name == "plain"


def test_each_node_is_computed_once():
    engine, requests = TreeEngine(tiny.model(), 64, 10_000), variants(40, 20)
    assert sum(result.tokens for result in engine(requests[:7]) + engine(requests)) == nodes(requests)


@pytest.mark.parametrize("capacity", [10, 45, 100])
def test_a_small_cache_evicts_and_stays_right(capacity):
    model = tiny.model()
    engine = TreeEngine(model, 32, capacity)
    requests = [request for seed in (0, 1, 2, 0) for request in variants(40, 5, seed)]
    random.Random(0).shuffle(requests)
    check(model, requests, engine(requests[:9]) + engine(requests[9:]))
    assert engine.cache.capacity <= max(capacity, 2 * 46)


def test_a_new_question_about_a_cached_node():
    model = tiny.model()
    engine = TreeEngine(model, 64, 1000)
    requests = [Request(SAMPLE, ((5,),)), Request(SAMPLE[:9], ((5,),)), Request(SAMPLE, ((6,), (5, 4)))]
    check(model, requests, [engine([request])[0] for request in requests])


def test_a_prompt_scores_the_same_alone_and_in_a_padded_batch():
    model = tiny.model("gpt2")
    requests = [request for length in (3, 30, 11) for request in variants(length, 1)]
    check(model, requests, PlainEngine(model, 1000)(requests))


def test_the_batch_halves_itself_when_memory_runs_out(monkeypatch):
    model, sound = tiny.model(), tree.read_logits

    def cramped(*arguments, input_ids, **more):
        if input_ids.numel() > 20:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return sound(*arguments, input_ids=input_ids, **more)

    monkeypatch.setattr(tree, "read_logits", cramped)
    engine, requests = TreeEngine(model, 128, 1000), variants(40, 5)
    check(model, requests, engine(requests))
    assert engine.budget.tokens == 16


def test_label_logits_are_finer_than_bf16():
    model = tiny.model().to(torch.bfloat16)
    with torch.no_grad():
        model.lm_head.weight[6] = model.lm_head.weight[5]
        model.lm_head.weight[5:7, 0] = torch.tensor([0.0, 1e-4])
    (result,) = TreeEngine(model, 64, 100)([Request(SAMPLE, ((5,), (6,)))])
    assert 0 < abs(result.logprobs[0] - result.logprobs[1]) < 1e-3


@pytest.mark.real
@pytest.mark.parametrize(
    "name", ["HuggingFaceTB/SmolLM2-135M", "openai-community/gpt2", "EleutherAI/gpt-neo-125m"]
)
def test_real_models_equal_a_plain_pass(name, retrieved):
    records = retrieved(n=2, method="random", shots=16)
    model, tokenizer = tiny.load(name)
    for record in icltools.score(records, model=name, dtype="fp32"):
        assert len(tokenizer.encode(tiny.review_prompt(record["text"], record["demos"]))) > 256
        expected = tiny.raw_probs(model, tokenizer, record["text"], record["demos"])
        assert record["run"]["engine"] == "tree"
        assert list(record["probs"].values()) == pytest.approx((expected / expected.sum()).tolist(), abs=1e-4)


@pytest.mark.real
def test_bf16_stays_near_fp32(retrieved):
    records = retrieved(n=6, method="random", shots=16)
    exact, rounded = (
        [
            each["probs"]["positive"]
            for each in icltools.score(records, model="HuggingFaceTB/SmolLM2-135M", dtype=dtype)
        ]
        for dtype in ("fp32", "bf16")
    )
    assert rounded == pytest.approx(exact, abs=0.03)


def test_an_adapter_on_the_output_layer_counts_in_bf16():
    class Adapted(torch.nn.Module):
        """As PEFT's LoRA layer: `weight` and `bias` are those of the layer that it wraps."""

        def __init__(self, base):
            super().__init__()
            self.base, self.weight, self.bias = base, base.weight, None
            self.update = torch.nn.Linear(base.in_features, base.out_features)

        def forward(self, hidden):
            return self.base(hidden) + 4 * self.update(hidden)

    model = tiny.model()
    model.lm_head = Adapted(model.lm_head)
    model.to(torch.bfloat16)
    (result,) = PlainEngine(model, 64)([Request(SAMPLE, ((5,), (6,)))])
    own = model(torch.tensor([SAMPLE])).logits[0, -1].float().log_softmax(-1)
    assert result.logprobs == pytest.approx(own[5:7].tolist(), abs=0.05)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        (
            "qwen2_moe",
            {
                "use_sliding_window": True,
                "max_window_layers": 2,
                "num_experts": 4,
                "moe_intermediate_size": 16,
                "shared_expert_intermediate_size": 16,
            },
        ),
        ("phimoe", {"num_local_experts": 4}),
        ("llama4_text", {"attention_chunk_size": 48, "num_local_experts": 2, "intermediate_size_mlp": 48}),
        ("gpt_oss", {"num_local_experts": 4}),
    ],
)
def test_a_family_that_the_engine_would_get_wrong_past_its_window_is_caught(family, settings, monkeypatch):
    window = {} if "attention_chunk_size" in settings else {"sliding_window": 48}
    monkeypatch.setitem(tiny.FAMILIES, family, {**tiny.GROUPED, **window, **settings})
    monkeypatch.setattr(attention, "FAMILIES", {family})
    model = tiny.model(family)
    engine = build_engine(model, SAMPLE)
    for length in (20, 49, 120):
        requests = variants(length, 2)
        check(model, requests, engine(requests))
    assert engine.name != "tree"


def test_linear_reuse_computes_a_shared_prefix_once_and_stays_right_when_it_forgets():
    model, prefix = tiny.model("bloom"), variants(200, 0)[0].context
    requests = [Request(prefix + each.context, each.continuations) for each in variants(10, 12)]
    engine = build_engine(model, SAMPLE)
    first, again = (sum(result.tokens for result in engine(requests)) for _ in range(2))
    plain = sum(result.tokens for result in PlainEngine(model, 1024)(requests))
    assert again <= first - 200 < plain / 8
    engine.reset(50)
    mixed = [*requests, *variants(60, 5, seed=1), *variants(3, 1)]
    check(model, mixed, engine(mixed))


def test_cudnns_attention_is_off_during_a_pass():
    model, seen = tiny.model(), []
    model.model.register_forward_pre_hook(lambda *_: seen.append(torch.backends.cuda.cudnn_sdp_enabled()))
    PlainEngine(model, 64)([Request(SAMPLE, ((5,),))])
    assert seen == [False]


def test_a_gpu_that_is_counted_and_does_not_work_is_not_chosen(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert resolve_device("auto") != "cuda"


def test_the_cache_fits_the_fullest_gpu_that_holds_layers(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda gpu: ({1: 900, 2: 100}[gpu.index], 1000))
    spread = SimpleNamespace(
        parameters=lambda: [SimpleNamespace(device=torch.device("cuda", i)) for i in (1, 2)]
    )
    assert choice._cache_bytes(spread) == 100


@torch.no_grad()
def rough_pass(model, near, place, token, answer):
    """By the model's own cache: the unedited prompt's, with the edited token's keys and values put in."""
    edited = (*near[:place], token)
    cache, new = (model(torch.tensor([each]), use_cache=True).past_key_values for each in (near[:-4], edited))
    for ours, theirs in zip(cache.layers, new.layers, strict=True):
        ours.keys[:, :, place], ours.values[:, :, place] = (
            theirs.keys[:, :, place],
            theirs.values[:, :, place],
        )
    table = model(torch.tensor([near[-4:] + answer]), past_key_values=cache).logits[0].log_softmax(-1)
    return sum(table[3 + i, each].item() for i, each in enumerate(answer))


def test_a_rough_pass_reuses_the_unedited_prompt_and_leaves_exact_answers_alone():
    model, answers = tiny.model(), ((5,), (6, 7))
    engine = TreeEngine(model, 37, 120)
    engine([Request(SAMPLE, answers)])
    for token in range(100, 140):  # more than the cache holds
        exact = [Request((*SAMPLE[:i], token, *SAMPLE[i + 1 :]), answers) for i in (13, 15)]
        rough = engine([replace(each, near=SAMPLE) for each in exact])
        for place, result in zip((13, 15), rough, strict=True):
            expected = [rough_pass(model, SAMPLE, place, token, each) for each in answers]
            assert (result.logprobs, result.tokens) == (pytest.approx(expected, abs=1e-4), 1 + 4 + 1)
        check(model, exact, engine(exact))
