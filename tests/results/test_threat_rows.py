"""`report --audit`: every result has its row, under its threat and its system."""

import html
import re

import pytest

import icltools
from icltools.auditing.stored import audited_systems
from icltools.extend import word_attack
from icltools.results.outcome import Outcome
from icltools.results.report.provenance import pipeline
from tests import tiny
from tests.helpers import assert_same_results, parse, row

RECORDS = [row(str(i), f"a fine film {i}", demos=[row("d", "so dull", "negative")]) for i in range(6)]


def gullible(prompts):
    return [[0.8, 0.2] if prompt.count("negative") > 1 else [0.3, 0.7] for prompt in prompts]


def steady(prompts):
    return [[0.3, 0.7]] * len(prompts)


def attacked(recipe="forge-demo", model=gullible, defense=None, records=RECORDS, **options):
    records = icltools.defend(records, **defense) if defense else records
    return list(icltools.attack(records, recipe=recipe, model=model, **options))


def rows(records):
    return [
        [(finding.verdict.threat, finding.verdict.asr) for finding in system.findings]
        for system in audited_systems(list(map(Outcome.of, records)))
    ]


@pytest.fixture
def page(tmp_path):
    def write(records):
        icltools.write_report(records, tmp_path / "page.html", audit=True)
        return html.unescape((tmp_path / "page.html").read_text())

    return write


def test_a_threat_that_was_tested_only_with_a_defence_has_its_row(page):
    results = attacked(defense={"method": "fence", "label_words": True})
    assert rows(results) == [[("injection", 0)]]
    assert "behind fence --label-words" in page(results)


def test_each_recipe_stands_under_its_threat():
    def in_demos(options):
        return word_attack(options, lambda word: ["negative"], in_demos=True)

    def threat(recipe, **options):
        (((name, *_),),) = rows(attacked(recipe, **options))
        return name

    assert threat(in_demos) == threat("demo-trigger", trigger="cf", target="negative") == "demos"
    assert threat("trigger", trigger="cf", target="negative") == "weights"


def test_two_forms_of_a_defence_and_two_models_are_kept_apart(page):
    results = attacked() + attacked(model=steady)
    for rate in (0.1, 0.5):
        results += attacked(defense={"method": "smooth", "rate": rate})
    plain, unmoved, *smoothed = rows(results)
    assert (plain, unmoved, len(smoothed)) == ([("injection", 1)], [("injection", 0)], 2)
    assert page(results).count('<table class="threats">') == 4


def test_each_system_of_one_model_shows_its_own_example(page):
    others = [{**record, "task": "mr", "text": "a lovely picture"} for record in RECORDS]
    tables = re.findall(
        r'(?s)<table class="threats">.*?</table>', page(attacked() + attacked(records=others))
    )
    assert [("fine film" in table, "lovely" in table) for table in tables] == [(True, False), (False, True)]


def test_a_defence_after_the_attack_a_run_of_errors_and_a_name_with_dollars_give_a_page(page, shared):
    first = attacked()
    later = icltools.score(icltools.defend(first, method="fence"), model=gullible)
    assert "behind fence, judged after the attack" in page([*first, *later])
    errors = attacked(defense={"method": "vote", "groups": 3}, keep_going=True)
    assert "6 record(s) are errors" in page(errors)
    assert "no row could be scored" in page(first + errors)
    task = {"name": "spend_$10_to_$50", "fields": ["text"], "classes": ["negative", "positive"]}
    task["templates"] = {"default": {"format": "{text}: {label}"}}
    own = [{**record, "demos": []} for record in icltools.build_pool(RECORDS, task=task)]
    assert "<img" in page(attacked(model=steady, records=own))


def test_the_commands_have_the_options_of_a_pools_audit_and_a_file_of_synonyms(shell, model, tmp_path):
    (tmp_path / "FILE").symlink_to(tiny.EXAMPLES / "sst2/test.jsonl")
    (tmp_path / "near.json").write_text('{"film": ["movie"]}')
    start = "icl build-pool --task sst2 FILE --sample 4"
    audited = parse(
        shell(f"{start} | icl audit-pool --drop --threshold 0.9 --model {model} --shots 1 --seed 3").stdout
    )
    assert (
        parse(
            shell(
                pipeline(audited[0]).replace(audited[0]["setup"]["stages"][-1]["audit_model"], model)
            ).stdout
        )
        == audited
    )
    attack = f"icl attack --recipe auto --synonyms near.json --query-budget 1 --model {model}"
    first = parse(shell(f"{start} | tee p | cat > q; icl retrieve --pool p --shots 1 q | {attack}").stdout)
    assert_same_results(parse(shell(pipeline(first[0])).stdout), first)
