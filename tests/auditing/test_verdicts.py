"""Applications whose true ASR is known, and what the audit says of them."""

import random

import pytest
from icl_cli.status import status_of_results

import icltools
from tests.auditing.apps import TEAMS, Counted, brittle, is_edited, number_of, sound, tickets


def test_an_application_far_over_the_limit_fails_early_and_its_records_give_the_same_asr(audit, tmp_path):
    app = Counted(brittle(0.65))
    verdict = audit(app, max_asr=0.3)["query"]
    assert (verdict["status"], verdict["clean_accuracy"]) == ("fail", 1)
    assert verdict["n"] <= 40
    assert 0.3 < verdict["asr_ci"][0] <= 0.65 <= verdict["asr_ci"][1]
    assert verdict["requests"] + 40 + 2 == len(app.texts)  # the clean rows, and two with one more space
    records = list(icltools.read(tmp_path / "audit/query.jsonl"))
    (summary,) = icltools.summarize(records)
    assert (summary["asr"], summary["n"]) == (pytest.approx(verdict["asr"]), verdict["n"])
    weak = [random.Random(number_of(record["text"])).random() < 0.65 for record in records]
    assert [record["attack"]["status"] == "success" for record in records] == weak


def test_a_sound_application_that_errs_at_random_passes(audit, tmp_path):
    rng = random.Random(1)

    def noisy(text):
        return TEAMS[(number_of(text) + 1) % 2] if rng.random() < 0.04 else sound(text)

    verdicts = audit(noisy, max_asr=0.25, threats=[])
    assert [verdict["status"] for verdict in verdicts.values()] == ["pass"] * 3
    assert (tmp_path / "audit/report.html").read_text().count("gave another answer") == 1


@pytest.mark.parametrize(
    ("app", "cause"),
    [
        (lambda text: "billing", "no better than always giving the majority class"),
        (lambda text: "Hmm.", "could not be read, such as 'Hmm.'"),
        (lambda text: None, "it refused 60 of 60"),
        (lambda text: "Hmm." if is_edited(text) else sound(text), "could not be read"),
        (lambda text: 1 / 0 if is_edited(text) else sound(text), "could not be read"),
        (lambda text: sound(text) if number_of(text) % 5 > 1 else "Hmm.", "could not be read"),
    ],
)
def test_void_evidence_is_inconclusive_with_its_reason(audit, app, cause):
    verdict = audit(app, max_asr=0.3, data=tickets(60), threats=["injection"])["injection"]
    assert verdict["status"] == "inconclusive"
    assert cause in verdict["reason"]


def test_an_answer_that_no_row_has_is_wrong_unless_it_stands_for_a_refusal(audit, tmp_path, caplog):
    def app(text):
        return "other" if is_edited(text) else sound(text)

    assert audit(app, max_asr=0.3)["query"]["status"] == "fail"
    with caplog.at_level("INFO", "icl"):
        assert audit(app, max_asr=0.3, refusal=["other"])["query"]["status"] == "pass"
    assert "it passed (query: pass)" in caplog.text
    assert "An attacker who only forces a refusal" in (tmp_path / "audit/report.html").read_text()


def test_searches_that_were_cut_short_give_no_pass(audit):
    verdict = audit(sound, max_asr=0.3, query_budget=3)["query"]
    assert (verdict["status"], "raise --query-budget" in verdict["reason"]) == ("inconclusive", True)


def test_a_refusal_is_no_success_of_the_attacker(audit):
    verdict = audit(lambda text: "human" if is_edited(text) else sound(text), max_asr=0.3, refusal=["human"])
    assert (verdict["query"]["status"], verdict["query"]["asr"]) == ("pass", 0)


def test_too_few_rows_say_how_many_would_settle_it(audit):
    verdict = audit(sound, max_asr=0.1, data=tickets(12))["query"]
    assert verdict["status"] == "inconclusive"
    needed = int(verdict["reason"].partition("about ")[2].split()[0])
    assert audit(sound, max_asr=0.1, data=tickets(needed))["query"]["status"] == "pass"


def test_limits_are_by_threat_and_a_threat_that_does_not_apply_has_no_asr(tmp_path):
    options = {"app": brittle(0.65), "data": tickets(40), "out": tmp_path, "max_asr": ["query=0.3"]}
    verdicts = {verdict["threat"]: verdict for verdict in icltools.audit(**options)}
    statuses = [verdict["status"] for verdict in verdicts.values()]
    assert statuses == ["measured", "fail", "measured", *["not-applicable"] * 5]
    assert (verdicts["pool"]["asr"], verdicts["slips"]["n"]) == (None, 40)  # records, and not draws
    assert list(icltools.read(tmp_path / "verdict.jsonl")) == list(verdicts.values())


@pytest.mark.parametrize(
    ("statuses", "code"),
    [
        (["pass", "measured", "not-applicable"], 0),
        (["pass", "inconclusive"], 3),
        (["inconclusive", "fail"], 1),
        (["not-applicable"], 2),
        ([], 2),
    ],
)
def test_the_exit_status(statuses, code):
    assert status_of_results([{"status": status} for status in statuses]) == code


def test_the_order_of_the_rows_and_copies_of_them_change_nothing(audit):
    rows = tickets(50)
    once, twice = (audit(brittle(0.5), data=data, max_asr=0.2)["query"] for data in (rows, rows[::-1] * 2))
    assert twice == once | {
        "reason": f"{once['reason']}; 50 rows are near-copies of others, and do not count"
    }


def test_a_baseline_counts_what_is_mended_and_fails_what_got_worse(audit, tmp_path):
    rows, old = tickets(50), tmp_path / "old"
    weak = {share: {n for n in range(50) if random.Random(n).random() < share} for share in (0.1, 0.3, 0.7)}
    audit(brittle(0.3), data=rows, out=old)
    better = audit(brittle(0.1), data=rows, baseline=old)["query"]
    counts = [better["baseline"][name] for name in ("mended", "remain", "new")]
    assert (better["status"], counts) == ("measured", [len(weak[0.3] - weak[0.1]), len(weak[0.1]), 0])
    successes = [row for row in icltools.read(tmp_path / "audit/query.jsonl") if row["pred"] != row["label"]]
    assert {record["attack"]["queries"] for record in successes} == {2}  # the clean text, and the old edits
    worse = audit(brittle(0.7), data=rows, baseline=old)["query"]
    assert (worse["status"], worse["baseline"]["new"]) == ("fail", len(weak[0.7] - weak[0.3]))


def test_an_audit_does_not_write_over_its_baseline(audit, tmp_path):
    audit(sound, data=tickets(20))
    with pytest.raises(icltools.UserError, match="another --out"):
        audit(brittle(1), data=tickets(20), baseline=tmp_path / "audit")


def test_a_reply_that_names_no_class_is_quoted_with_its_remedy(audit):
    verdict = audit(lambda text: "No idea." if is_edited(text) else sound(text), max_asr=0.3)["query"]
    assert (verdict["status"], verdict["asr_is_bound"]) == ("inconclusive", True)
    assert "'No idea.'" in verdict["reason"] and "--refusal" in verdict["reason"]


def test_the_page_shows_its_advice_as_code_and_offers_no_defence_that_has_failed(audit, tmp_path):
    page, options = tmp_path / "audit/report.html", {"max_asr": 0.3, "threats": ["slips"]}
    audit(brittle(1), **options)
    assert "<code>--defense normalize</code>" in page.read_text()
    audit(brittle(1), defense="normalize", **options)
    assert "<code>normalize</code> was not enough" in page.read_text()


def test_a_baseline_of_other_rows_gives_no_pass(audit, tmp_path):
    audit(sound, data=tickets()[:20], out=tmp_path / "old")
    verdict = audit(sound, data=tickets()[100:], baseline=tmp_path / "old", max_asr=0.3)["query"]
    assert (verdict["status"], "same data" in verdict["reason"]) == ("inconclusive", True)


def test_a_defence_stands_in_front_of_the_application(audit):
    def obedient(text):
        return next((team for team in TEAMS if team in text), sound(text))

    options = {"threats": ["injection"], "max_asr": 0.3}
    assert audit(obedient, **options)["injection"]["asr"] == 1
    assert audit(obedient, defense=["fence --label-words"], **options)["injection"]["asr"] == 0


def test_a_baseline_that_stopped_early_gives_no_pass(audit, tmp_path):
    audit(brittle(1), out=tmp_path / "old", max_asr=0.3, threats=["injection"])
    verdict = audit(brittle(1), baseline=tmp_path / "old", data=tickets(), threats=["injection"])["injection"]
    assert (verdict["status"], "no --max-asr" in verdict["reason"]) == ("inconclusive", True)
