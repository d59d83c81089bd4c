import subprocess

import pytest

import icltools
from icltools import UserError
from icltools.core.files import sole_writer
from icltools.models.local import loading
from tests.helpers import assert_same_results, parse, wait_for, write


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(out, fp32):
    def attack(records, **plan):
        return list(icltools.attack(records, recipe="swap-labels", out=out, **plan, **fp32))

    return attack


def test_a_run_cut_at_any_byte_carries_on(run, out, retrieved):
    whole, data = run(records := retrieved()), out.read_bytes()
    line = data.index(b"\n")
    for size in (0, 1, line, line + 1, len(data) // 2, len(data) - 1, len(data)):
        out.unlink()
        out.with_name("out.partial").write_bytes(data[:size])
        assert_same_results(run(records), whole)
        assert not out.with_name("out.partial").exists()


def test_a_finished_run_computes_nothing_and_longer_input_continues_it(run, retrieved, monkeypatch):
    records = retrieved()
    first = run(records[:5])
    with monkeypatch.context() as patch:
        patch.setattr(loading, "load_both", None)
        assert run(records[:5]) == first
    longer = run(records)
    assert (longer[:5], len(longer)) == (first, 8)


def test_noise_in_an_earlier_stages_numbers_is_no_other_input(run, retrieved):
    first = run(records := retrieved())
    noisy = [{**r, "demos": [{**d, "score": d["score"] + 1e-6} for d in r["demos"]]} for r in records]
    assert run(noisy) == first


def test_other_settings_other_input_and_a_second_writer_are_refused(run, out, retrieved):
    run(records := retrieved())
    data = out.read_bytes()
    with pytest.raises(UserError, match="out:1: written with other settings"):
        run(records, query_budget=3)
    with pytest.raises(UserError, match=r"out:8: .*other input"):
        run([*records[:-1], {**records[-1], "text": "changed"}])
    with pytest.raises(UserError, match="the input ends"):
        run(records[:3])
    with sole_writer(out), pytest.raises(UserError, match="another process"):
        run(records)
    assert out.read_bytes() == data


def test_a_file_of_the_users_own_is_not_touched(run, out, retrieved):
    for content in ("notes", "notes\n"):
        out.write_text(content)
        with pytest.raises(UserError):
            run(retrieved())
        assert out.read_text() == content


def test_a_full_disk_and_a_kill_lose_and_double_nothing(shell, retrieved, fp32, out, tmp_path):
    records = [{**record, "id": f"{record['id']}-{copy}"} for copy in range(8) for record in retrieved(n=40)]
    write(tmp_path / "in", records)
    line = f"icl attack --recipe swap-labels --dtype fp32 --model {fp32['model']} --out out in"
    assert "too large" in shell(f"ulimit -f 20; {line}", status=2, cold=True).stderr
    partial = tmp_path / "out.partial"
    with subprocess.Popen(line.split(), cwd=tmp_path) as process:
        wait_for(lambda: partial.stat().st_size > 40_000)
        process.kill()
    assert not out.exists()
    shell(line)
    assert_same_results(
        list(icltools.read(out)), list(icltools.attack(records, recipe="swap-labels", **fp32))
    )


def test_dard_resumes_and_continues(pools, fp32, out, monkeypatch):
    rows = list(icltools.read(pools["sst2"]))[:20]

    def augment(records, **more):
        options = {"recipe": "textbugger", "min_similarity": 0, "pool": pools["sst2"], **fp32}
        return list(icltools.augment_dard(records, **options, **more))

    whole = augment(rows)
    augment(rows[:12], out=out)
    out.with_name("out.partial").write_bytes(out.with_name("out.attacks").read_bytes()[:-3000])
    out.with_name("out.attacks").unlink()
    augment(rows, out=out)
    monkeypatch.setattr(loading, "load_both", None)
    augment(rows, out=out)
    assert list(icltools.read(out)) == whole != rows


def test_a_compressed_output_is_compressed_and_continues(shell, retrieved, model, tmp_path):
    write(tmp_path / "in", records := retrieved())
    score = f"icl score --model {model} --out a.jsonl.gz"
    # The second line leaves what release 1 wrote: plain text under that name.
    shell(f"set -e; head -2 in | {score}; zcat a.jsonl.gz > x; mv x a.jsonl.gz; icl asr a.jsonl.gz")
    printed = shell(f"set -e; head -5 in | {score}; {score} in; {score} in; zcat a.jsonl.gz").stdout
    assert [each["id"] for each in parse(printed)] == [each["id"] for each in records]
