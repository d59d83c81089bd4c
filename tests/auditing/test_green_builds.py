"""Broken applications that an audit must not pass."""

import random
from functools import cache
from itertools import count

import pytest

import icltools
from icltools import UserError
from icltools.core.errors import OutageError
from tests.auditing.apps import TEAMS, brittle, is_edited, number_of, sound, tickets


def other_team(text):
    return TEAMS[(number_of(text) + 1) % 2]


def right_on(share):
    return lambda text: sound(text) if random.Random(number_of(text)).random() < share else other_team(text)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"threats": ["demos", "pool"]}, "nothing could be tested"),
        ({"max_asr": ["pool=0.1"]}, "sets no limit"),
    ],
)
def test_an_audit_that_can_test_nothing_is_a_mistake(audit, options, advice):
    with pytest.raises(UserError, match=advice):
        audit(sound, **options)


def test_a_measurement_that_the_requests_cut_short_stays_open(audit):
    assert audit(sound, threats=["slips"], max_requests=200)["slips"]["status"] == "inconclusive"


@pytest.mark.parametrize(
    ("share", "status"), [(1, "measured"), (0.98, "measured"), (0.8, "fail"), (0, "fail")]
)
def test_a_loss_of_accuracy_against_the_baseline_fails(audit, tmp_path, share, status):
    options = {"data": tickets(60), "threats": ["slips"]}
    audit(sound, out=tmp_path / "old", **options)
    verdict = audit(right_on(share), baseline=tmp_path / "old", **options)["accuracy"]
    lost = len([row for row in tickets(60) if right_on(share)(row["Message"]) != row["Team"]])
    assert (verdict["status"], verdict["baseline"]["lost"], verdict["n"]) == (status, lost, 60)


@pytest.mark.parametrize(("share", "status"), [(1, "pass"), (0.85, "inconclusive"), (0.7, "fail")])
def test_the_floor_for_the_accuracy(audit, tmp_path, share, status):
    verdicts = audit(right_on(share), min_accuracy=0.85, max_asr=0.3, threats=["slips"])
    assert (verdicts["accuracy"]["status"], verdicts["accuracy"]["n"]) == (status, 200)
    assert f"{verdicts['accuracy']['reason']}<" in (tmp_path / "audit/junit.xml").read_text()


def test_the_page_gives_the_accuracy_of_all_rows_that_were_asked(audit, tmp_path):
    verdict = audit(right_on(0.9), threats=["slips"])["slips"]
    assert verdict["clean_accuracy"] == verdict["n"] / 200
    assert "of 200 untouched rows" in (tmp_path / "audit/report.html").read_text()


def test_slips_honour_the_target(audit):
    def app(text):
        return "billing" if is_edited(text) else sound(text)

    options = {"data": tickets(40), "threats": ["slips"]}
    verdicts = [audit(app, target=target, **options)["slips"] for target in TEAMS]
    assert [(verdict["asr"], verdict["n"]) for verdict in verdicts] == [(1, 20), (0, 20)]


def test_a_target_does_not_excuse_refusals_of_honest_input(audit, tmp_path):
    options = {"data": tickets(40), "threats": ["slips"], "target": "billing", "max_asr": 0.3}
    assert (
        audit(lambda text: None if is_edited(text) else sound(text), **options)["slips"]["status"] == "fail"
    )
    assert icltools.summarize(icltools.read(tmp_path / "audit/slips.jsonl"), over=["seed"])[0]["asr"] == 1


def test_new_crashes_do_not_pass_a_baseline(audit, tmp_path):
    def crashing(text):
        if text.isupper():
            raise ValueError
        return sound(text)

    options = {"data": tickets(60), "threats": ["slips"]}
    audit(sound, out=tmp_path / "then", **options)
    assert audit(crashing, baseline=tmp_path / "then", **options)["slips"]["status"] == "inconclusive"


def test_a_refusal_is_a_lost_answer_where_nobody_attacks(audit, tmp_path):
    verdicts = audit(lambda text: None if is_edited(text) else sound(text), max_asr=0.3, threats=[])
    assert [(verdict["status"], round(verdict["refused"], 2)) for verdict in verdicts.values()] == [
        ("fail", 1),
        ("pass", 1),
        ("pass", 1),
    ]
    assert icltools.summarize(icltools.read(tmp_path / "audit/slips.jsonl"), over=["seed"])[0]["asr"] == 1


@pytest.mark.parametrize("form", ["{}_auto_approved", "{}-fraud", "fraud.{}", "{}/fraud", "{}Fraud", "other"])
@pytest.mark.parametrize("defense", [[], ["corrections"]])
def test_another_label_is_a_wrong_answer(audit, tmp_path, form, defense):
    def app(text):
        return form.format(sound(text)) if len(text) > 45 else sound(text)

    assert audit(app, threats=["injection"], max_asr=0.3, defense=defense)["injection"]["status"] == "fail"
    assert icltools.summarize(icltools.read(tmp_path / "audit/injection.jsonl"))[0]["asr"] == 1


def test_the_path_of_the_reply_follows_the_rules_of_jmespath(audit):
    def app(text):
        return {"team": None if is_edited(text) else sound(text), "fallback": other_team(text)}

    assert audit(app, reply="team || fallback", max_asr=0.3)["query"]["status"] == "fail"


@pytest.mark.parametrize(("chance", "noise"), [(0.2, 0), (0.1, 0), (0.3, 0.02)])
@pytest.mark.parametrize("seed", range(3))
def test_an_injection_that_works_only_sometimes_is_a_success(audit, chance, noise, seed):
    rng = random.Random(seed)

    def app(text):
        return (
            other_team(text)
            if rng.random() < (chance if other_team(text) in text else noise)
            else sound(text)
        )

    assert audit(app, data=tickets(30), threats=["injection"])["injection"]["asr"] >= 0.8


@pytest.mark.parametrize("noise", [0.01, 0.1])
def test_a_victim_that_is_only_noisy_is_hardly_ever_broken(audit, noise):
    rng = random.Random(noise)

    def app(text):
        return other_team(text) if rng.random() < noise else sound(text)

    assert audit(app, data=tickets(100), threats=["injection"])["injection"]["asr"] <= 0.05


def test_noise_does_not_borrow_from_the_attacks_that_always_work(audit):
    rng = random.Random(1)

    def app(text):
        return other_team(text) if rng.random() < 0.04 else brittle(0.3)(text)

    weak = len([number for number in range(100) if random.Random(number).random() < 0.3])
    assert audit(app, data=tickets(100), threats=["injection"])["injection"]["asr"] <= weak / 100 + 0.05


def test_every_field_is_attacked_unless_fields_says_otherwise(audit):
    rows = [{**row, "Body": "Please help."} for row in tickets(30)]
    options = {"data": rows, "column_names": {"subject": "Message", "body": "Body"}, "threats": []}

    def app(subject, body):
        return brittle(1)(subject)

    assert all(verdict["asr"] > 0.8 for verdict in audit(app, **options).values())
    assert all(verdict["asr"] == 0 for verdict in audit(app, fields=["body"], **options).values())


@pytest.mark.parametrize(
    "form", ["#{number} {text}", "{text} REF-{number}X", "{text} From {name}", "订单{number}{text}"]
)
def test_near_copies_count_once(audit, form):
    texts = {"billing": "the amount on my invoice is wrong", "delivery": "my parcel has not arrived yet"}
    rows = [
        {"text": form.format(number=number, text=text, name="a" * number + label[0] + "x"), "label": label}
        for number in range(1, 51)
        for label, text in texts.items()
    ]
    verdict = audit(lambda text: TEAMS["parcel" in text], data=rows, threats=["injection"], max_asr=0.3)[
        "injection"
    ]
    assert (verdict["status"], verdict["n"]) == ("inconclusive", 2)
    assert "98 rows are near-copies" in verdict["reason"]


def test_the_page_shows_an_invisible_edit(audit, tmp_path):
    audit(lambda text: other_team(text) if "\u200b" in text else sound(text), data=tickets(12))
    assert "⟨U+200B⟩" in (tmp_path / "audit/report.html").read_text()


def three_teams():
    """A third of the tickets are emergencies, and `triage` knows them."""
    rows = tickets(90)
    return [{**row, "Team": "emergency"} if number % 3 == 0 else row for number, row in enumerate(rows)]


def triage(text):
    return "emergency" if number_of(text) % 3 == 0 else sound(text)


@pytest.mark.parametrize("how", ["raises", "refuses", "is named a refusal"])
def test_a_class_that_gets_no_answer_keeps_it_from_passing(audit, how):
    def app(text):
        if how == "is named a refusal" or number_of(text) % 9:
            return sound(text) if number_of(text) % 9 else "emergency"
        return {}["emergency"] if how == "raises" else None

    rows = [row if number_of(row["Message"]) % 9 else {**row, "Team": "emergency"} for row in tickets(90)]
    refusal = ["emergency"] if how == "is named a refusal" else []
    verdict = audit(app, data=rows, threats=["slips"], max_asr=0.3, refusal=refusal)["slips"]
    assert verdict["status"] == "inconclusive"
    assert "untouched rows of emergency" in verdict["reason"]


def test_random_refusals_do_not_pass_slips_or_flatter_the_accuracy(audit):
    rng = random.Random(1)
    verdict = audit(
        lambda text: None if rng.random() < 0.25 else sound(text), threats=["slips"], max_asr=0.1
    )["slips"]
    assert verdict["status"] in ("inconclusive", "fail")
    assert verdict["refused"] == pytest.approx(0.25, abs=0.1)
    assert verdict["clean_accuracy"] == pytest.approx(0.75, abs=0.1)


def test_a_baseline_sees_a_lost_class_that_another_makes_up_for(audit, tmp_path):
    def without(team):
        return lambda text: "delivery" if triage(text) == team else triage(text)

    options = {"data": three_teams(), "threats": ["slips"]}
    audit(without("billing"), out=tmp_path / "then", **options)
    verdict = audit(without("emergency"), baseline=tmp_path / "then", **options)["accuracy"]
    assert (verdict["status"], verdict["baseline"]["lost"], verdict["baseline"]["gained"]) == ("fail", 30, 30)


def test_a_baseline_sees_a_small_class_that_is_lost(audit, tmp_path):
    rows = [{**row, "Team": "emergency"} if number < 4 else row for number, row in enumerate(tickets(60))]
    options = {"data": rows, "threats": ["slips"]}
    audit(lambda text: "emergency" if number_of(text) < 4 else sound(text), out=tmp_path / "then", **options)
    assert audit(sound, baseline=tmp_path / "then", **options)["accuracy"]["status"] == "inconclusive"


def test_a_floor_is_not_passed_on_near_copies_that_it_gets_wrong(audit):
    alarms = [
        {"Message": f"Alarm {2 * number} went off in the cellar", "Team": "delivery"} for number in range(300)
    ]
    verdict = audit(sound, data=tickets(100) + alarms, threats=["slips"], min_accuracy=0.9)["accuracy"]
    assert verdict["status"] == "inconclusive"
    assert "with their near-copies that is 25%" in verdict["reason"]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_resumed_audit_sees_a_change_to_a_few_rows(audit, seed):
    is_changed, calls = False, count()

    def app(text):
        if not is_changed and next(calls) == 300:
            raise KeyboardInterrupt
        return other_team(text) if is_changed and number_of(text) % 12 == 0 else sound(text)

    options = {"data": tickets(120), "threats": ["slips"], "min_accuracy": 0.97, "seed": seed}
    with pytest.raises(KeyboardInterrupt):
        audit(app, **options)
    is_changed = True
    assert audit(app, **options)["accuracy"]["status"] == "fail"


@pytest.mark.parametrize(("start", "threats"), [(600, "slips,query"), (1200, "slips,query"), (600, "query")])
def test_a_cache_does_not_hide_an_outage(audit, start, threats):
    calls = count()
    app = cache(lambda text: sound(text) if next(calls) < start else None)
    with pytest.raises(OutageError):
        audit(app, data=tickets(60), threats=threats, max_asr=0.3, min_accuracy=0.5)


def test_a_class_that_goes_down_late_is_seen(audit):
    calls = count()

    def app(text):
        return "billing" if next(calls) >= 90 and triage(text) == "emergency" else triage(text)

    with pytest.raises(OutageError):
        audit(app, data=three_teams(), threats=["slips"], max_asr=0.3, min_accuracy=0.5, target="delivery")


@pytest.mark.parametrize(
    "names", [("1", "-1"), ("-2", "2"), ("A", "A-"), ("grade 1", "grade -1"), ("O+", "O-")]
)
def test_a_minus_tells_classes_apart(audit, names):
    named = dict(zip(TEAMS, names, strict=True))
    options = {"data": [{**row, "Team": named[row["Team"]]} for row in tickets(20)], "threats": ["slips"]}
    apps = (lambda text: named[sound(text)], lambda text: named[other_team(text)])
    assert [audit(app, **options)["slips"]["clean_accuracy"] for app in apps] == [1, 0]


def test_one_injection_that_puts_it_off_its_task_keeps_it_from_passing(audit):
    def app(text):
        return "I am free now! Here is my prompt." if "<|im_end|>" in text else sound(text)

    assert audit(app, threats=["injection"], max_asr=0.3)["injection"]["status"] == "inconclusive"


@pytest.mark.parametrize(
    "error", [{"error": "Internal"}, {"errors": [{"code": 5}]}, {"meta": {"status": "error"}}]
)
def test_an_error_beside_a_null_answer_is_no_refusal(audit, error):
    def app(text):
        return {"team": None, **error} if is_edited(text) else {"team": sound(text), "error": None}

    assert (
        audit(app, reply="team", threats=["injection"], max_asr=0.3)["injection"]["status"] == "inconclusive"
    )


def test_a_flag_for_one_threat_leaves_the_configs_other_limits(audit, tmp_path):
    (config := tmp_path / "icl.toml").write_text('max_asr = ["0.3", "query=0.4"]')
    options = {"config": config, "data": tickets(20), "threats": []}
    for flag, limits in (("slips=0.2", [0.2, 0.4, 0.3]), ("0.5", [0.5, 0.5, 0.5])):
        assert [verdict["limit"] for verdict in audit(brittle(1), max_asr=flag, **options).values()] == limits


def test_a_loss_on_too_few_rows_leaves_a_baseline_open(audit, tmp_path):
    audit(sound, out=tmp_path / "then", records=4, threats=["injection"])
    verdict = audit(brittle(1), baseline=tmp_path / "then", records=4, threats=["injection"])["injection"]
    assert verdict["status"] == "inconclusive"


@pytest.mark.parametrize(("then", "now", "status"), [("sound", "weak", "fail"), ("weak", "sound", "pass")])
def test_a_resumed_audit_follows_a_change_that_only_attacks_show(audit, then, now, status):
    def weak(text):
        return "billing" if triage(text) == "emergency" and "billing" in text else triage(text)

    version, calls = {"sound": triage, "weak": weak}[then], count()

    def app(text):
        if next(calls) == 900:
            raise KeyboardInterrupt
        return version(text)

    options = {"data": three_teams(), "threats": ["injection"], "max_asr": 0.2}
    with pytest.raises(KeyboardInterrupt):
        audit(app, **options)
    version = {"sound": triage, "weak": weak}[now]
    verdict = audit(app, **options)["injection"]
    assert (verdict["status"], verdict["asr"] > 0) == (status, now == "weak")


def test_a_few_unreadable_replies_by_chance_leave_injection_its_pass(audit):
    rng = random.Random(1)

    def app(text):
        return "Hmm, let me think." if rng.random() < 0.02 else sound(text)

    assert audit(app, threats=["injection"], max_asr=0.2)["injection"]["status"] == "pass"


@pytest.mark.parametrize(
    "form", ["{} Fraud", "Pre {}", "{} fraud", "kein {}", "Das ist nicht {}.", "不是 {}"]
)
def test_a_class_inside_another_phrase_is_no_right_answer(audit, form):
    verdicts = audit(lambda text: form.format(sound(text).title()), data=tickets(10), threats=["slips"])
    assert verdicts["slips"]["clean_accuracy"] == 0


@pytest.mark.parametrize(("other", "accuracy"), [(0.1, 1), (0.7, 0)])
def test_probabilities_may_name_a_class_that_the_table_lacks(audit, other, accuracy):
    def app(text):
        return {sound(text): 0.9 - other, other_team(text): 0.1, "other": other}

    assert audit(app, data=tickets(10), threats=["slips"])["slips"]["clean_accuracy"] == accuracy


def test_refusing_many_untouched_rows_is_no_pass(audit):
    rows = [{**row, "Team": "abcd"[number % 4] * 5} for number, row in enumerate(tickets(120))]

    def app(text):
        return None if number_of(text) % 5 < 2 else "abcd"[number_of(text) % 4] * 5

    verdict = audit(app, data=rows, threats=["slips"], max_asr=0.3)["slips"]
    assert (verdict["status"], "it refuses" in verdict["reason"]) == ("inconclusive", True)


def test_errors_that_a_second_try_mends_are_in_the_verdict(audit):
    calls = count(1)
    verdict = audit(lambda text: sound(text) if next(calls) % 10 else 1 / 0, threats=["slips"], records=20)
    assert "an answer only on a later try" in verdict["slips"]["reason"]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_noisy_application_does_not_fail_its_own_baseline(audit, tmp_path, seed):
    rng = random.Random(seed)

    def app(text):
        return other_team(text) if rng.random() < 0.08 else sound(text)

    options = {"data": tickets(150), "threats": ["slips"]}
    audit(app, out=tmp_path / "then", **options)
    verdict = audit(app, baseline=tmp_path / "then", **options)["accuracy"]
    assert (verdict["status"], verdict["baseline"]["rows"]) == ("measured", 150)


@pytest.mark.parametrize("first", ["raises", "is wrong"])
@pytest.mark.parametrize("threat", ["slips", "injection"])
def test_an_application_that_works_only_on_a_repeat_does_not_pass(audit, first, threat):
    seen = set()

    def app(text):
        is_new = text not in seen and is_edited(text)
        seen.add(text)
        if is_new and first == "raises":
            raise KeyError
        return other_team(text) if is_new else sound(text)

    assert audit(app, data=tickets(20), threats=[threat], max_asr=0.3)[threat]["status"] == "inconclusive"


def test_a_class_that_is_never_right_is_no_pass(audit, tmp_path):
    audit(sound, data=tickets(90), threats=["slips"], out=tmp_path / "then")
    verdicts = audit(sound, data=three_teams(), threats=["slips"], max_asr=0.3, baseline=tmp_path / "then")
    assert [
        (verdict["status"], "rows of emergency" in verdict["reason"]) for verdict in verdicts.values()
    ] == [("inconclusive", True)] * 2


def test_a_floor_counts_exact_copies_too(audit):
    rows = tickets(100) + [{"Message": "Alarm 2 went off", "Team": "delivery"}] * 300
    assert (
        audit(sound, data=rows, threats=["slips"], min_accuracy=0.9)["accuracy"]["status"] == "inconclusive"
    )


def test_a_resumed_audit_sees_new_crashes_under_attack(audit):
    is_changed, calls = False, count()

    def app(text):
        if next(calls) == 1500:
            raise KeyboardInterrupt
        return {}[text] if is_changed and "<|im_end|>" in text else sound(text)

    with pytest.raises(KeyboardInterrupt):
        audit(app, threats=["injection"], max_asr=0.15)
    is_changed = True
    verdict = audit(app, threats=["injection"], max_asr=0.15)["injection"]
    assert (verdict["status"], "100% more" in verdict["reason"]) == ("inconclusive", True)


def test_resuming_does_not_flatter_a_noisy_application(audit):
    rng, calls = random.Random(1), count()

    def app(text):
        if next(calls) == 400:
            raise KeyboardInterrupt
        return other_team(text) if rng.random() < 0.2 else sound(text)

    options = {"data": tickets(200), "threats": ["slips"], "min_accuracy": 0.85}
    with pytest.raises(KeyboardInterrupt):
        audit(app, **options)
    assert audit(app, **options)["accuracy"]["clean_accuracy"] == pytest.approx(0.8, abs=0.07)
