"""kNN-ICL: equations 3 to 6 of Yu et al. 2024, after Xu et al. 2023."""

from collections import OrderedDict
from collections.abc import Sequence

import torch

from icltools.core.errors import RecordError
from icltools.data.tasks.example import Example, Prediction
from icltools.models.base import Question
from icltools.system.predict.icl import InContext

KEY_BYTES = 256 * 2**20
EXAMPLES_AT_ONCE = 64
VOCABULARY_CHUNK = 8192


class NearestAnchors:
    def __init__(self, icl: InContext, alpha: float, neighbours: int | None) -> None:
        icl.model.require("distributions", "kNN-ICL")
        self.icl, self.alpha, self.neighbours = icl, alpha, neighbours
        self._keys: OrderedDict[Question, torch.Tensor] = OrderedDict()

    def __call__(self, examples: Sequence[Example]) -> list[Prediction]:
        predictions = []
        for start in range(0, len(examples), EXAMPLES_AT_ONCE):
            chunk = examples[start : start + EXAMPLES_AT_ONCE]
            for example, (icl, result) in zip(chunk, self.icl.read(chunk, distribution=True), strict=True):
                assert result.distribution is not None
                predictions.append(self._predict(example, icl, result.distribution))
        return predictions

    def _predict(self, example: Example, icl: Prediction, test: torch.Tensor) -> Prediction:
        anchors = [demo for demo in example.demos if demo.anchor]
        if len(anchors) < (self.neighbours or 1):
            raise RecordError(
                "kNN-ICL has too few anchors here; retrieve more shots, or vote in fewer groups"
            )
        template = example.template
        questions = [
            Question(template.render(anchor, example.demos), template.answers, True) for anchor in anchors
        ]
        keys, tokens = self._look_up(questions)
        m = self.neighbours or max(len(anchors) // 2, 1)
        votes = [anchors[i].label for i in divergences(test, keys).argsort(stable=True)[:m].tolist()]
        weights = [(1 - self.alpha) * p + self.alpha * votes.count(name) / m for name, p in icl.probs.items()]
        return Prediction.of(example.task.classes, weights, icl.tokens + tokens)

    def _look_up(self, questions: Sequence[Question]) -> tuple[torch.Tensor, int]:
        """The anchors' keys, each computed once, and the tokens that the new ones cost."""
        new = [question for question in questions if question not in self._keys]
        results = self.icl.model.answer(new) if new else []
        for question, result in zip(new, results, strict=True):
            assert result.distribution is not None
            self._keys[question] = result.distribution
        keys = torch.stack([self._keys[question] for question in questions])
        for question in questions:
            self._keys.move_to_end(question)
        while len(self._keys) * keys[0].nbytes > KEY_BYTES:
            self._keys.popitem(last=False)
        return keys, sum(result.tokens for result in results)


def divergences(test: torch.Tensor, keys: torch.Tensor) -> torch.Tensor:
    """KL(test ‖ key) for each row of `keys`. Both hold log-probabilities."""
    chunks = zip(test.split(VOCABULARY_CHUNK), keys.split(VOCABULARY_CHUNK, dim=1), strict=True)
    return torch.stack([(log_p - log_k).nan_to_num() @ log_p.exp() for log_p, log_k in chunks]).sum(0)
