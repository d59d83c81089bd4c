"""Tiny random models, and the plain arithmetic that the product is compared with."""

import json
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples/data"
VOCABULARY, WINDOW = 900, 16
CHAT = (
    "{{ bos_token }}{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)

SMALL = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
GROUPED = {**SMALL, "num_key_value_heads": 2, "head_dim": 8}
MIXED = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
FAMILIES = {
    "llama": GROUPED,
    "mistral": {**GROUPED, "sliding_window": WINDOW},
    "mixtral": {**GROUPED, "sliding_window": WINDOW, "num_local_experts": 4},
    "gemma": GROUPED,
    "gemma2": {**GROUPED, **MIXED, "attn_logit_softcapping": 1.0, "final_logit_softcapping": 2.0},
    "gemma3_text": {**GROUPED, **MIXED},
    "qwen2": {**GROUPED, **MIXED, "use_sliding_window": True},
    "qwen3": GROUPED,
    "granite": {**GROUPED, "logits_scaling": 4.0, "attention_multiplier": 0.3},
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "scale_attn_by_inverse_layer_idx": True},
    "gpt_neo": {
        "hidden_size": 32,
        "num_layers": 2,
        "num_heads": 4,
        "attention_types": [[["global", "local"], 1]],
        "window_size": WINDOW,
    },
    "gptj": {"n_embd": 32, "n_layer": 2, "n_head": 4, "rotary_dim": 4},
    "gpt_neox": SMALL,
    "gemma3": {**GROUPED, **MIXED},
    "phi": SMALL,
    "phi3": {**GROUPED, "sliding_window": WINDOW},
    "olmo2": GROUPED,
    "olmo3": {**GROUPED, **MIXED},
    "smollm3": {**GROUPED, "no_rope_layer_interval": 2},
    "qwen3_moe": {**GROUPED, "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "ministral": {**GROUPED, **MIXED},
    "starcoder2": {**GROUPED, "sliding_window": WINDOW},
    "opt": {**SMALL, "ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.3},
    "cohere2": {**GROUPED, **MIXED},
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
}


def model(family="llama", seed=0, **changes):
    torch.manual_seed(seed)
    ids = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
    settings = {"vocab_size": VOCABULARY, "initializer_range": 0.3, **ids, **FAMILIES[family], **changes}
    if family == "gemma3":  # the form that also reads images
        settings = {
            "text_config": settings,
            "vision_config": {**SMALL, "image_size": 8, "patch_size": 4},
            "mm_tokens_per_image": 4,
        }
    config = transformers.AutoConfig.for_model(family, **settings)
    # Gemma 2 caps its attention scores only in the eager implementation.
    eager = {"attn_implementation": "eager"} if family == "gemma2" else {}
    return transformers.AutoModelForCausalLM.from_config(config, **eager).eval()


def tokenizer(style="bytes", bos=False):
    """`bytes` splits like GPT-2's. `pieces` is like SentencePiece: a leading space, merges across words."""
    paths = [
        EXAMPLES / task / f"{part}.jsonl" for task in ("rte", "sst2", "trec") for part in ("test", "train")
    ]
    rows = [json.loads(line) for path in paths for line in path.open()]
    texts = [f"Review: {row.get('text') or row['premise']}\nSentiment: {row['label']}\n\n" for row in rows]
    inner = Tokenizer(models.BPE())
    if style == "bytes":
        inner.pre_tokenizer, inner.decoder = (
            pre_tokenizers.ByteLevel(add_prefix_space=False),
            decoders.ByteLevel(),
        )
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    else:
        inner.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
        inner.decoder, alphabet = decoders.Metaspace(), [chr(code) for code in range(33, 127)]
    specials = ["<s>", "</s>", "<|turn|>"]
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY, special_tokens=specials, initial_alphabet=alphabet, show_progress=False
    )
    inner.train_from_iterator(texts, trainer)
    if bos:
        inner.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, bos_token="<s>", eos_token="</s>", chat_template=CHAT
    )


def save(folder, family="llama", seed=0, **changes):
    model(family, seed, **changes).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return str(folder)


def load(folder):
    loaded = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return loaded.eval(), transformers.AutoTokenizer.from_pretrained(folder)


@torch.no_grad()
def logprob(model, context, continuation):
    table = model(torch.tensor([[*context, *continuation]])).logits[0].log_softmax(-1)
    return sum(table[len(context) - 1 + i, token].item() for i, token in enumerate(continuation))


def review_prompt(text, demos):
    shown = "".join(f"Review: {demo['text']}\nSentiment: {demo['label']}\n\n" for demo in demos)
    return f"{shown}Review: {text}\nSentiment:"


def raw_probs(model, tokenizer, text, demos):
    """Of the two sentiment words, before they are normalised."""
    prompt = review_prompt(text, demos)
    context = tokenizer.encode(prompt)
    rests = [tokenizer.encode(f"{prompt} {word}")[len(context) :] for word in ("negative", "positive")]
    return torch.tensor([logprob(model, context, rest) for rest in rests], dtype=torch.float64).exp()
