"""--keep-meaning: the clean and the edited text must entail each other."""

from collections.abc import Sequence

from icltools.attacks.constraints.similarity import passage
from icltools.attacks.searches import Constraint
from icltools.attacks.trial import Edits
from icltools.backends.naming import helper_commit
from icltools.basics.scheduler import Steps, ask
from icltools.parts.options import Options
from icltools.tasks.example import Example

NLI = "cross-encoder/nli-deberta-v3-small"
LEAST = 0.9
REACH = 400
"""Characters on each side of an edit, so that both texts fit the model's window."""
BATCH = 16


def entailment(options: Options) -> Constraint:
    commit = helper_commit(options, "entailment_model", NLI)

    def constraint(clean: Example, candidates: Sequence[Edits]) -> Steps[list[Edits]]:
        pairs = [
            passage(clean, edits, edits[-1].start - REACH, edits[-1].end + REACH) for edits in candidates
        ]
        scores = yield from ask(options.load(Entailment, commit, options.device), pairs)
        return [edits for edits, score in zip(candidates, scores, strict=True) if score >= LEAST]

    return constraint


class Entailment:
    def __init__(self, commit: str | None, device: str | None) -> None:
        import transformers

        from icltools.backends.local.loading import explained, resolve_device

        with explained(NLI):
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(NLI, revision=commit)
            model = transformers.AutoModelForSequenceClassification.from_pretrained(NLI, revision=commit)
        self.model = model.float().to(resolve_device(device)).eval().requires_grad_(False)

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """The probability of entailment in the weaker direction."""
        both = [pair for first, second in pairs for pair in ((first, second), (second, first))]
        scores = [
            p for start in range(0, len(both), BATCH) for p in self._one_way(both[start : start + BATCH])
        ]
        return list(map(min, scores[::2], scores[1::2]))

    def _one_way(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        premises, hypotheses = map(list, zip(*pairs, strict=True))
        batch = self.tokenizer(premises, hypotheses, padding=True, truncation=True, return_tensors="pt")
        probs = self.model(**batch.to(self.model.device)).logits.softmax(-1)
        return probs[:, self.model.config.label2id["entailment"]].tolist()
