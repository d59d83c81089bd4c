import os
import shutil

import pytest

import icltools
from icltools.cluster import executors
from icltools.cluster.mapping import Worker
from tests.helpers import assert_same_results, parse, write

EXECUTORS = [
    "local",
    pytest.param(
        "slurm --partition test --time 10 --mem 1500M --cpus 1",
        marks=[
            pytest.mark.slurm,
            pytest.mark.skipif(not os.environ.get("ICL_TEST_SLURM"), reason="needs Slurm"),
        ],
    ),
]


@pytest.mark.parametrize("executor", EXECUTORS)
def test_a_run_with_a_killed_worker_equals_a_whole_one(executor, shell, retrieved, fp32, tmp_path):
    records = retrieved(n=9)
    write(tmp_path / "in", records)
    # The first chunk to get here kills the worker that runs it.
    kill = "if mkdir killed 2>/dev/null; then kill -9 $PPID; exit 1; fi"
    pipeline = f"{kill}; echo >> runs; icl attack --recipe swap-labels --dtype fp32 --model {fp32['model']}"
    line = f"icl map --executor {executor} --chunk-size 3 --work work --jobs %d -- '{pipeline}' < in"
    assert "chunks failed" in shell(line % 2, status=2).stderr
    mapped = parse(shell(line % 3).stdout)
    assert_same_results(mapped, list(icltools.attack(records, recipe="swap-labels", **fp32)))
    assert parse(shell(line % 1).stdout) == mapped
    assert (tmp_path / "runs").read_text() == "\n" * 3


def test_a_failure_inside_a_pipe_is_reported_with_its_log(shell, tmp_path):
    write(tmp_path / "in", [{"n": n} for n in range(6)])
    pipeline = 'awk "/3/ { print \\"no threes\\" > \\"/dev/stderr\\"; exit 1 } 1" | cat'
    done = shell(f"icl map --jobs 2 --chunk-size 2 --work work -- '{pipeline}' < in", status=2)
    assert "1 of 3 chunks failed" in done.stderr
    assert "    no threes" in done.stderr
    *lines, last = parse(done.stdout)
    assert (lines, last["error"]["stopped"]) == ([{"n": 0}, {"n": 1}], True)
    assert len(list(tmp_path.glob("work/*.out"))) == 2


@pytest.mark.parametrize("path", ['"my pool"', "~/my\\ pool", '"$NAME"'])
def test_a_rerun_never_takes_stale_chunks(path, shell, tmp_path):
    line = f"HOME=$PWD NAME='my pool' icl map --chunk-size 2 --work work -- 'cat # --pool {path}' < in"
    (tmp_path / "my pool").write_text("old")
    for numbers in ([0, 1, 2], [0, 9, 2, 3]):
        write(tmp_path / "in", [{"n": n} for n in numbers])
        assert [each["n"] for each in parse(shell(line).stdout)] == numbers
    assert "another pipeline" in shell(line.replace("cat", "tac"), status=2).stderr
    (tmp_path / "my pool").write_text("new")
    assert "my pool; give another --work" in shell(line, status=2).stderr


def test_workers_share_a_cold_cache(shell, pools, retrieved, embedder, warm, tmp_path):
    expected = retrieved(n=4, method="sbert", embedder=embedder)
    write(tmp_path / "in", expected)
    retrieve = f"{warm}/icl retrieve --pool {pools['sst2']}"
    pipeline = f"{retrieve} | {retrieve} --method sbert --shots 4 --embedder {embedder}"
    for work in ("cold", "warm"):
        mapped = parse(
            shell(
                f"ICL_CACHE=cache icl map --jobs 2 --chunk-size 2 --work {work} -- '{pipeline}' < in"
            ).stdout
        )
        assert [[d["id"] for d in r["demos"]] for r in mapped] == [
            [d["id"] for d in r["demos"]] for r in expected
        ]


def test_each_local_worker_gets_a_gpu_and_a_share_of_the_cores(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    shares = [(each["CUDA_VISIBLE_DEVICES"], each["OMP_NUM_THREADS"]) for each in executors.local_shares(3)]
    assert shares == [("2", "2"), ("5", "2"), ("2", "2")]


@pytest.mark.real
def test_after_fetch_everything_runs_offline(shell, pools, retrieved, tmp_path):
    write(tmp_path / "in", retrieved(n=2))
    name, pool = "HuggingFaceTB/SmolLM2-135M", pools["sst2"]
    done = shell(
        f"export HF_HOME={tmp_path}/hub; icl fetch {name} > fetched && export HF_HUB_OFFLINE=1 && "
        f"icl retrieve --pool {pool} in | icl retrieve --pool {pool} --method sbert --shots 2 "
        f"| icl attack --recipe bert-attack --model {name} --target negative --query-budget 20 | icl score; "
        "status=$?; rm -r hub; exit $status",
        cold=True,
    )
    assert max(record["attack"]["queries"] for record in parse(done.stdout)) > 1


def test_a_local_worker_may_have_several_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2,3")
    assert [each["CUDA_VISIBLE_DEVICES"] for each in executors.local_shares(2, 2)] == ["0,1", "2,3"]
    with pytest.raises(icltools.UserError, match="more than the 4"):
        executors.local_shares(1, 5)


@pytest.mark.parametrize(
    ("limit", "minutes"),
    [("90", 90), ("5:30", 6), ("4:00:00", 240), ("1-2", 1560), ("1-0:30", 1470), (None, 240)],
)
def test_submitit_gets_the_time_limit_in_minutes(limit, minutes, monkeypatch, tmp_path):
    monkeypatch.setattr(shutil, "which", lambda name: name)
    assert (
        executors.build_executor("slurm", tmp_path, executors.Resources(time=limit)).parameters["time"]
        == minutes
    )


def test_a_jobs_own_variables_are_not_passed_on_and_a_worker_can_be_requeued(shell):
    assert (
        shell("echo '{}' | SLURM_JOB_ID=7 icl map --work w -- 'echo ${SLURM_JOB_ID:-none}'").stdout
        == "none\n"
    )
    again = Worker().checkpoint(["chunk"], "pipeline")
    assert (type(again.function), again.args) == (Worker, (["chunk"], "pipeline"))


@pytest.mark.parametrize("executor", EXECUTORS)
def test_a_command_with_no_input_runs_once(executor, shell, tmp_path):
    line = f"icl map --executor {executor} --once --jobs 3 --work work -- 'echo >> runs; cat; echo done'"
    assert [shell(line, stdin="not read").stdout for _ in range(2)] == ["done\n"] * 2
    assert (tmp_path / "runs").read_text() == "\n"


def test_the_variables_that_say_where_slurm_is_are_passed_on(shell):
    line = "SLURM_CONF=site SBATCH_ACCOUNT=lab icl map --once --work w -- 'echo $SLURM_CONF $SBATCH_ACCOUNT'"
    assert shell(line).stdout == "site lab\n"


def test_any_option_reaches_sbatch(monkeypatch, tmp_path):
    monkeypatch.setattr(shutil, "which", lambda name: name)
    given = ["qos=long", "--gres=gpu:a100:2", "constraint=a|b", "exclusive"]
    executor = executors.build_executor("slurm", tmp_path, executors.Resources(gpus=1, sbatch=given))
    lines = executor._make_submission_file_text("true", "id").splitlines()
    options = {line.removeprefix("#SBATCH --") for line in lines}
    assert {"qos=long", "gres=gpu:a100:2", "constraint='a|b'", "exclusive"} <= options
    assert "gres=gpu:1" not in options
    for wrong in ("qos=a\nrm x", "-q long", "array=1-9", "time=5"):
        with pytest.raises(icltools.UserError, match="--sbatch"):
            executors.build_executor("slurm", tmp_path, executors.Resources(sbatch=[wrong]))
