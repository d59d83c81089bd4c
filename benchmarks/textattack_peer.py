"""TextAttack as a peer: its DeepWordBug, and its greedy search with the candidates of our `textfooler`."""

import math
import random
from dataclasses import replace

import torch

from icltools.attacks.bridge import import_textattack
from icltools.attacks.recipes import textfooler
from icltools.attacks.words import Word, WordOptions
from icltools.core.options import Options
from icltools.data.languages.english_words import is_stop_word
from icltools.data.tasks.example import Example
from icltools.data.text import WORD
from icltools.models.embedder import MINILM, Embedder

textattack = import_textattack()
BATCH = 8


class Prompted(textattack.models.wrappers.ModelWrapper):
    """What a careful user writes: batches of whole prompts, and logits at the last position only."""

    def __init__(self, model, tokenizer):
        self.model, self.words, self.example, self.tokens = model, tokenizer, None, 0
        self.retriever = None
        """With one, each text gets its own demos."""
        tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"

    @torch.inference_mode()
    def __call__(self, texts):
        example = self.example
        asked = [replace(example, query=replace(example.query, texts={"text": text})) for text in texts]
        if self.retriever:
            found = self.retriever([(each.query, example.query) for each in asked])
            asked = [replace(each, demos=demos) for each, demos in zip(asked, found, strict=True)]
        prompts = [each.prompt.text for each in asked]
        batch = self.words(prompts, return_tensors="pt", padding=True, return_token_type_ids=False).to(
            self.model.device
        )
        positions = (batch["attention_mask"].cumsum(1) - 1).clamp(min=0)
        logits = self.model(**batch, position_ids=positions, logits_to_keep=1, use_cache=False).logits[:, -1]
        self.tokens += batch["input_ids"].numel()
        labels = [
            token
            for answer in example.template.answers
            for token in self.words.encode(answer, add_special_tokens=False)
        ]
        assert len(labels) == len(example.task.classes), "this peer reads labels of one token"
        return logits[:, labels].double().softmax(-1).cpu()


class Editable(textattack.constraints.PreTransformationConstraint):
    def _get_modifiable_indices(self, text):
        # TextAttack also splits off "n't" and "'s", and our stop list knows them.
        return {i for i, word in enumerate(text.words) if not is_stop_word(word)} - text.attack_attrs[
            "modified_indices"
        ]


class Synonyms(textattack.transformations.WordSwap):
    def __init__(self, synonyms, narrow):
        super().__init__()
        self.replacements, self.original = (
            textfooler.replacements(Options("peer", {"synonyms": synonyms, "narrow": narrow})),
            None,
        )

    def _get_transformations(self, text, indices):
        words, sentence, starts = self.original.words, self.original.text, []
        for i, word in enumerate(words):
            starts.append(sentence.index(word, starts[-1] + len(words[i - 1]) if i else 0))
        return [
            text.replace_word_at_index(i, new)
            for i in indices
            for new in self.replacements(Word(words[i], sentence, starts[i], random.Random()))
        ]


def most_edits(text):
    return math.ceil(round(WordOptions.max_share * len(WORD.findall(text)), 9))


class CapAndSimilarity(textattack.constraints.Constraint):
    def __init__(self, dtype):
        super().__init__(compare_against_original=True)
        self.embed = Embedder(MINILM, None, None, dtype)

    def _check_constraint_many(self, texts, original):
        cap = most_edits(original.text)
        if not (texts := [text for text in texts if len(text.attack_attrs["modified_indices"]) <= cap]):
            return []
        first, *others = self.embed([original.text, *(text.text for text in texts)])
        return [
            text
            for text, other in zip(texts, others, strict=True)
            if first @ other >= textfooler.TextFoolerOptions.min_similarity
        ]

    def _check_constraint(self, text, original):
        return bool(self._check_constraint_many([text], original))


class Peer:
    def __init__(self, model, tokenizer, dtype, synonyms=None, narrow=True):
        self.victim, self.swap = Prompted(model, tokenizer), Synonyms(synonyms, narrow)
        goal = textattack.goal_functions.UntargetedClassification(self.victim, model_batch_size=BATCH)
        search = textattack.search_methods.GreedyWordSwapWIR(wir_method="delete")
        self.attack = textattack.Attack(goal, [Editable(), CapAndSimilarity(dtype)], self.swap, search)

    def __call__(self, record):
        """The text that the search ends on, and its number of queries."""
        self.victim.example = example = Example.of(record)
        self.swap.original = textattack.shared.AttackedText(record["text"])
        self.attack.clear_cache()
        result = self.attack.attack(record["text"], example.task.classes.index(record["label"]))
        return result.perturbed_result.attacked_text.text, result.num_queries


class DeepWordBug:
    """The recipe as published, and with our cap on the edited words."""

    def __init__(self, model, tokenizer):
        self.victim = Prompted(model, tokenizer)
        self.attack = textattack.attack_recipes.DeepWordBugGao2018.build(self.victim)
        self.attack.goal_function.batch_size = BATCH
        self.cap = textattack.constraints.overlap.MaxWordsPerturbed(max_num_words=1)
        self.attack.constraints.append(self.cap)
        textattack.shared.utils.set_seed(1)

    def __call__(self, record):
        """Whether it succeeds, and its number of queries."""
        self.victim.example = example = Example.of(record)
        self.cap.max_num_words = most_edits(record["text"])
        self.attack.clear_cache()
        result = self.attack.attack(record["text"], example.task.classes.index(record["label"]))
        return isinstance(result, textattack.attack_results.SuccessfulAttackResult), result.num_queries
