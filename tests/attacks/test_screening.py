import pytest

import icltools
from icltools import UserError
from icltools.models.local.language_model import LanguageModel


@pytest.mark.parametrize("recipe", ["textbugger", "advicl"])
@pytest.mark.parametrize("budget", [2, 60])
def test_only_exact_answers_are_written_and_every_pass_is_a_query(
    recipe, budget, retrieved, shared, monkeypatch
):
    asked, answer = [], LanguageModel.answer
    monkeypatch.setattr(
        LanguageModel, "answer", lambda self, questions: asked.extend(questions) or answer(self, questions)
    )
    records = retrieved("trec", 12, shots=2)
    records = [
        {**r, "label": s["pred"]} for r, s in zip(records, icltools.score(records, **shared), strict=True)
    ]
    asked.clear()
    options = {
        "recipe": recipe,
        "adapt": False,
        "screen": True,
        "query_budget": budget,
        "retrieval": "frozen",
    }
    attacked = list(icltools.attack(records, **options, **shared))
    queries = [each["attack"]["queries"] for each in attacked]
    assert sum(queries) == len(asked)
    assert max(queries) <= budget
    if budget > 2:
        assert sum(bool(each.near) for each in asked) > len(asked) / 2
        assert any(each["attack"]["status"] == "success" for each in attacked)
    for ours, plain in zip(attacked, icltools.score(attacked, engine="plain", **shared), strict=True):
        assert ours["setup"]["stages"][-1]["screen"]
        assert ours["probs"] == pytest.approx(plain["probs"], abs=1e-4)
        assert (ours["attack"]["status"] == "success") == (plain["pred"] != ours["label"])


def test_it_is_never_a_default_and_is_refused_where_it_cannot_be(retrieved, shared):
    def screens(records, **options):
        (attacked,) = icltools.attack(
            records, **{"recipe": "auto-demos", "query_budget": 1, **shared, **options}
        )
        return "screen" in attacked["setup"]["stages"][-1]

    records = retrieved(n=1)
    assert screens(records, screen=True) and screens(records, recipe="auto", screen=True, retrieval="frozen")
    assert not screens(records) and not screens(records, screen=False)
    for others, options in (
        (records, {"engine": "plain"}),
        (records, {"recipe": "forge-demo"}),
        (records, {"answers": "text"}),
        (records, {"recipe": "auto"}),
        (list(icltools.defend(records, method="fence")), {}),
        (retrieved(n=1, method="knn"), {}),
        (retrieved("qa", 1), {}),
    ):
        assert not screens(others, **options)
        with pytest.raises(UserError, match="--screen needs"):
            screens(others, screen=True, **options)
