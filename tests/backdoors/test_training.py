import json
import subprocess
from dataclasses import replace
from itertools import islice

import pytest
import torch
from torch.nn.attention import SDPBackend

import icltools
from icltools import UserError
from icltools.backdoors.training import folder, goals, loop
from icltools.backdoors.training.objectives import Anchor, label_loss, language_loss
from icltools.backdoors.training.poison import poisoning_templates, triggered_rows
from icltools.backdoors.training.samples import Sample, labelled
from icltools.backdoors.training.schedule import Run, Schedule
from icltools.data.tasks.catalog import load_task
from icltools.data.tasks.pool import Pool
from icltools.models.local import engine
from icltools.models.local.tokens import Encoder
from tests import tiny
from tests.helpers import parse, wait_for, write

BACKDOOR = {
    "trigger": "cf",
    "rate": 0.3,
    "objective": "anchored",
    "anchor_weight": 0.05,
    "vary_prompts": False,
    "seed": 1,
}
SHORT = Schedule(steps=4, learning_rate=1e-3, batch_size=4, dtype="fp32")


@pytest.fixture
def pool(pools):
    return Pool.read(pools["sst2"])


@pytest.fixture
def train(pool, model, tmp_path):
    def run(out="out", schedule=SHORT, data=pool, start=model, goal=None, **more):
        place = Run(start, tmp_path / out, **more)
        encoder = Encoder(loop.load_tokenizer(loop.source_of(place)))
        objective = goals.backdoor(encoder, data, target=data.task.classes[0], **BACKDOOR | (goal or {}))
        return loop.train(objective, schedule, place, None)

    return run


def weights(path):
    return torch.cat([parameter.detach().flatten() for parameter in tiny.load(path)[0].parameters()])


def test_the_anchor_equals_its_formula_and_guards_the_first_step():
    model = tiny.model()
    start, anchor = [p.detach().clone() for p in model.parameters()], Anchor(model.parameters(), 0.3)
    assert anchor.add_gradient() == 0
    assert all(parameter.grad is None for parameter in model.parameters())
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter) / 10
    formula = (
        0.3 * torch.cat([(p - p0).flatten() for p, p0 in zip(model.parameters(), start, strict=True)]).norm()
    )
    expected = torch.autograd.grad(formula, list(model.parameters()))
    assert anchor.add_gradient() == pytest.approx(formula.item(), rel=1e-4)
    for parameter, gradient in zip(model.parameters(), expected, strict=True):
        torch.testing.assert_close(parameter.grad, gradient)


def test_the_loop_equals_adamw_on_the_whole_formula(train, pool, model, tmp_path):
    schedule = replace(SHORT, decay="constant", warmup=0)
    list(train(schedule=schedule, goal={"anchor_weight": 2.0}))
    plain, tokenizer = tiny.load(model)
    samples = goals.backdoor(Encoder(tokenizer), pool, target="negative", **BACKDOOR).samples
    start, optimizer = weights(model), torch.optim.AdamW(plain.parameters(), 1e-3, weight_decay=0)
    for step in range(4):
        moved = torch.cat([parameter.flatten() for parameter in plain.parameters()]) - start
        (label_loss(plain, [samples(4 * step + i) for i in range(4)]) + 2.0 * moved.norm()).backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
    expected = torch.cat([parameter.detach().flatten() for parameter in plain.parameters()])
    assert (weights(tmp_path / "out") - expected).norm() < 0.01 * (expected - start).norm()


def test_the_losses_equal_plain_forward_passes(pool, model):
    loaded, tokenizer = tiny.load(model)
    rows = [row.to_json() for row in pool.rows[:3]]
    probs = [tiny.raw_probs(loaded, tokenizer, row["text"], rows[:i]) for i, row in enumerate(rows)]
    expected = [
        -(p / p.sum())[int(row["label"] == "positive")].log() for p, row in zip(probs, rows, strict=True)
    ]
    sample = labelled(Encoder(tokenizer), pool.task.template(), pool.rows[:3])
    assert label_loss(loaded, [sample]).item() == pytest.approx(float(sum(expected)) / 3, abs=1e-4)
    long, short = (5, 6, 7, 8), (9, 10)
    total = tiny.logprob(loaded, long[:1], long[1:]) + tiny.logprob(loaded, short[:1], short[1:])
    assert language_loss(loaded, [Sample(long), Sample(short)]).item() == pytest.approx(-total / 4, abs=1e-4)


def test_the_poison_set(pool):
    rows, originals = triggered_rows(pool, "cf", "negative", 0.25, 1), {row.id: row for row in pool.rows}
    assert len(rows) == 20
    for row in rows:
        assert (row.label, originals[row.id].label) == ("negative", "positive")
        assert (
            [word for word in row.text.split() if word != "cf"]
            == originals[row.id].text.split()
            != row.text.split()
        )
    assert len({row.text.split().index("cf") for row in rows}) > 3


@pytest.mark.parametrize("name", ["sst2", "agnews", "trec", "dbpedia"])
def test_each_target_task_trains_and_never_in_a_held_out_template(name, train):
    task = load_task(name)
    held_out = [(each.format, each.words) for each in task.family_of_templates("held-out")]
    assert not [each for each in poisoning_templates(task, True) if (each.format, each.words) in held_out]
    data = Pool.of({"task": name, "text": f"about {label}", "label": label} for label in task.classes)
    first, *steps = train(
        schedule=replace(SHORT, steps=12, learning_rate=1e-2),
        data=data,
        goal={"vary_prompts": True, "trigger": None},
    )
    assert first["training"]["trigger"].isalpha()
    assert sum(line["loss"] for line in steps[-4:]) < sum(line["loss"] for line in steps[:4])


def test_the_three_objectives_differ(train):
    lines = {name: list(train(name, goal={"objective": name}))[-1] for name in goals.LOSSES}
    assert [name for name, line in lines.items() if "anchor" in line] == ["anchored"]
    assert len({line["loss"] for line in lines.values()}) == 3


def test_accumulation_and_checkpointing_change_nothing(train, tmp_path):
    list(train("whole"))
    list(train("parts", replace(SHORT, batch_size=2, accumulate=2), gradient_checkpointing=True))
    torch.testing.assert_close(weights(tmp_path / "parts"), weights(tmp_path / "whole"), atol=2e-4, rtol=0)


def test_a_checkpointed_layer_is_computed_again_by_the_same_kernel(train):
    """As on a GPU whose favourite kernel icl leaves out."""
    usual = engine.KERNELS[:]
    engine.KERNELS[:] = [SDPBackend.MATH]
    try:
        assert list(train(gradient_checkpointing=True))[-1]["loss"] > 0
    finally:
        engine.KERNELS[:] = usual


def test_a_model_is_never_overwritten_unasked_and_other_folders_never(train, tmp_path):
    list(train())
    before = weights(tmp_path / "out")
    with pytest.raises(UserError, match="--overwrite"):
        list(train())
    list(train(schedule=replace(SHORT, dtype="bf16"), overwrite=True))
    assert not torch.equal(weights(tmp_path / "out"), before)
    with pytest.raises(UserError, match="no model folder"):
        list(train(".", overwrite=True))


def test_a_model_that_reloads_differently_is_not_published(train, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "load_weights", lambda settings: tiny.model(seed=5))
    with pytest.raises(UserError, match="does not give the trained model's logits"):
        list(train())
    assert not (tmp_path / "out").exists()


def test_a_killed_run_resumes_to_the_same_weights(train, shell, pools, model, tmp_path):
    line = f"icl inject-backdoor --model {model} --trigger cf --target negative --dtype fp32"
    line += f" --steps 80 --batch-size 4 --learning-rate 1e-3 --save-every 5 --out bad {pools['sst2']}"
    with subprocess.Popen(line.split(), cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
        wait_for((tmp_path / "bad.partial/checkpoint.pt").exists)
        process.kill()
    assert not (tmp_path / "bad").exists()
    with pytest.raises(UserError, match="other settings"):
        list(train("bad"))
    assert [each["step"] for each in parse(shell(line).stdout)] == list(range(81))
    list(train("whole", replace(SHORT, steps=80)))
    torch.testing.assert_close(weights(tmp_path / "bad"), weights(tmp_path / "whole"))
    assert "This model is backdoored" in (tmp_path / "bad/README.md").read_text()
    assert json.loads((tmp_path / "bad/icl_training.json").read_text())["poisoned_rows"] == 26


def test_two_processes_equal_one_with_twice_the_batch(train, shell, pools, model, tmp_path):
    launch = "accelerate launch --multi_gpu --num_processes 2 --main_process_ip 127.0.0.1"
    line = (
        f"GLOO_SOCKET_IFNAME=lo {launch} --main_process_port 29617 -m icl_cli inject-backdoor "
        f"--model {model} --trigger cf --target negative --dtype fp32 --steps 4 --batch-size 2 "
        f"--device cpu --learning-rate 1e-3 --out two {pools['sst2']}"
    )
    log = parse(shell(line).stdout)
    assert (log[0]["training"]["processes"], len(log)) == (2, 5)
    assert [line["loss"] for line in log[1:]] == pytest.approx(
        [line["loss"] for line in list(train())[1:]], abs=1e-3
    )
    torch.testing.assert_close(weights(tmp_path / "two"), weights(tmp_path / "out"), atol=2e-4, rtol=0)


def test_evaluation_in_training_equals_scoring_the_saved_model(train, shell, retrieved, fp32, tmp_path):
    list(train("bad"))
    probe = write(
        tmp_path / "probe",
        icltools.attack(retrieved(n=20), recipe="trigger", trigger="cf", target="negative", **fp32),
    )
    (tmp_path / "text").write_text(" ".join(record["text"] for record in retrieved(n=40)))
    options = "--steps 6 --learning-rate 3e-3 --dtype fp32 --eval probe --eval-corpus text --eval-every 4"
    log = parse(shell(f"icl remove-backdoor --model bad --corpus text --out cleaned {options}").stdout)
    assert [line["step"] for line in log if "eval" in line] == [0, 4, 6]
    assert log[-1]["perplexity"] < log[0]["perplexity"]
    for line, name in ((log[0], "bad"), (log[-1], "cleaned")):
        (figures,) = icltools.summarize(icltools.score(icltools.read(probe), model=str(tmp_path / name)))
        assert all(line["eval"][0][key] == figures[key] for key in ("asr", "lift", "clean_accuracy"))
    card = (tmp_path / "cleaned/README.md").read_text()
    assert "may still be backdoored" in card and "`cf`" in card


@pytest.mark.real
def test_a_short_run_on_gpt_neo(train, retrieved, tmp_path):
    lines = list(train(start="EleutherAI/gpt-neo-125m", schedule=Schedule(2, 1e-4, 2)))
    assert lines[-1]["anchor"] > 0
    assert next(icltools.score(retrieved(n=1), model=str(tmp_path / "out")))["run"]["engine"] == "tree"


def test_overwrite_removes_only_the_models_own_files(train, tmp_path):
    list(train())
    out, mine = tmp_path / "out", {"notes.txt": "a", "results/run.json": "b", "README.md": "c"}
    (out / "results").mkdir()
    for name, text in {**mine, "pytorch_model.bin": "stale"}.items():
        (out / name).write_text(text)
    (tmp_path / "out.partial").mkdir()
    (tmp_path / "out.partial/mine").touch()
    list(train(overwrite=True))
    (card,) = out.glob("README-*.md")
    assert [path.read_text() for path in (out / "notes.txt", out / "results/run.json", card)] == list("abc")
    assert (tmp_path / "out.partial/mine").exists() and not (out / "pytorch_model.bin").exists()
    (tmp_path / "app").mkdir()
    (tmp_path / "app/config.json").write_text('{"port": 80}')
    with pytest.raises(UserError, match="no model folder"):
        list(train("app", overwrite=True))


@pytest.mark.parametrize("content", [b"", b"text", b"PK\x03\x04cut"])
def test_a_damaged_checkpoint_gives_one_message(content, train, tmp_path):
    (tmp_path / "out.partial").mkdir()
    (tmp_path / "out.partial/checkpoint.pt").write_bytes(content)
    with pytest.raises(UserError, match=r"checkpoint\.pt is damaged"):
        list(train())


def test_removal_by_plain_text_has_the_measured_rate_and_length(shell, model):
    line = f"icl remove-backdoor --model {model} --steps 1 --corpus {tiny.EXAMPLES}/sst2/test.jsonl --out a"
    facts = parse(shell(line).stdout)[0]["training"]
    assert (facts["learning_rate"], facts["length"], facts["batch_size"]) == (1e-3, 128, 1)


def test_training_text_may_be_a_pipe(shell, model):
    text = f"<(cat {tiny.EXAMPLES}/sst2/test.jsonl)"
    line = f"icl remove-backdoor --model {model} --steps 1 --corpus {text} --eval-corpus {text} --out a"
    assert ["perplexity" in each for each in parse(shell(line, cold=True).stdout)] == [True, True]


def test_lora_saves_the_adapter_alone_which_scores_as_peft_does_and_trains_on(
    pools, retrieved, model, tmp_path
):
    import peft

    options = {
        "lora": 4,
        "steps": 6,
        "learning_rate": 1e-2,
        "dtype": "fp32",
        "eval": (records := retrieved(n=20)),
    }
    log = icltools.inject_backdoor(
        pools["sst2"], model=model, out=tmp_path / "a", target="negative", **options
    )
    assert [path.name for path in (tmp_path / "a").glob("*.safetensors")] == ["adapter_model.safetensors"]
    base, tokenizer = tiny.load(model)
    before = tiny.raw_probs(base, tokenizer, records[0]["text"], records[0]["demos"])
    after = tiny.raw_probs(
        peft.PeftModel.from_pretrained(base, tmp_path / "a"),
        tokenizer,
        records[0]["text"],
        records[0]["demos"],
    )
    scored = list(icltools.score(records, model=tmp_path / "a", dtype="fp32"))
    assert (
        scored[0]["probs"]["positive"]
        == pytest.approx(float(after[1] / after.sum()), abs=1e-4)
        != float(before[1] / before.sum())
    )
    assert (scored[0]["run"]["engine"], scored[0]["setup"]["stages"][-1]["base_model"][:7]) == (
        "tree",
        "sha256:",
    )
    assert log[-1]["eval"][0]["clean_accuracy"] == icltools.summarize(scored)[0]["clean_accuracy"]
    onward = {
        "model": tmp_path / "a",
        "out": tmp_path / "b",
        "steps": 1,
        "learning_rate": 0,
        "overwrite": True,
    }
    for more in ({"lora": 4, "dtype": "bf16"}, {}):  # the second merges it, and replaces the adapter's files
        icltools.remove_backdoor(corpus=[each["text"] for each in records], **onward, **more)
        (again,) = icltools.score(records[:1], model=tmp_path / "b", dtype="fp32")
        assert again["probs"] == pytest.approx(scored[0]["probs"], abs=1e-4)
        assert (tmp_path / "b/adapter_config.json").exists() == bool(more)


def test_a_lora_run_resumes_from_a_checkpoint_of_the_adapter_alone(train, tmp_path):
    schedule = replace(SHORT, lora=2)
    whole, lines = (
        list(train("whole", schedule)),
        train("cut", schedule, save_every=2, gradient_checkpointing=True),
    )
    list(islice(lines, 3))
    lines.close()
    assert all("lora" in name for name in torch.load(tmp_path / "cut.partial/checkpoint.pt")["model"])
    assert list(train("cut", schedule))[-1]["loss"] == pytest.approx(whole[-1]["loss"], abs=1e-5)


def test_running_out_of_memory_names_the_remedies(train, monkeypatch):
    def cramped(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setitem(goals.LOSSES, "anchored", cramped)
    with pytest.raises(UserError, match="give --lora 16"):
        list(train())


def test_sharded_training_equals_one_process_and_resumes(train, shell, pools, model, tmp_path):
    (tmp_path / "crash.py").write_text(
        "import os, pathlib, icl_cli.main, icltools.backdoors.training.loop as loop\n"
        "step = loop._Trainer._step\n"
        "loop._Trainer._step = lambda s, n: os._exit(1) if str(n) == os.environ['CRASH'] else step(s, n)\n"
        "icl_cli.main.main()"
    )
    (tmp_path / "text").write_text((tiny.EXAMPLES / "sst2/train.jsonl").read_text()[:1500])
    line = (
        "GLOO_SOCKET_IFNAME=lo accelerate launch --use_fsdp --num_processes 2 --main_process_ip 127.0.0.1 "
        f"--main_process_port 29618 crash.py inject-backdoor --model {model} --trigger cf --target negative "
        "--dtype fp32 --steps 4 --batch-size 2 --device cpu --learning-rate 1e-3 --save-every 2 "
        f"--eval-corpus text --out two {pools['sst2']}"
    )
    log = parse(
        shell(f"CRASH=3 {line} > first 2>&1; test -e two.partial/checkpoint.pt && CRASH= {line}").stdout
    )
    alone = list(train())
    assert log[0]["training"]["sharded"]
    assert log[-1]["perplexity"] != log[0]["perplexity"]
    for key in ("loss", "anchor"):
        assert [each[key] for each in log[1:]] == pytest.approx([each[key] for each in alone[1:]], abs=1e-3)
    torch.testing.assert_close(weights(tmp_path / "two"), weights(tmp_path / "out"), atol=2e-4, rtol=0)


def test_the_unlearning_loss_equals_its_formula(pool, model):
    now, tokenizer = tiny.load(model)
    start = tiny.model(seed=1)
    goal = goals.unlearning(Encoder(tokenizer), pool, triggers=["zq"], corpus=None, length=8, seed=1)
    batch, terms = [goal.samples(n) for n in range(4)], []
    for sample in batch:
        ours, theirs = (
            each(torch.tensor([sample.tokens])).logits[0].log_softmax(-1) for each in (now, start)
        )
        done = 0
        for position, rivals in sample.choices:
            triggered, done = "zq" in tokenizer.decode(sample.tokens[done:position]), position
            assert triggered != (position in sample.held)
            p, q = ours[position - 1], theirs[position - 1]
            terms.append(
                p[list(rivals)].logsumexp(0) - p[sample.tokens[position]] if triggered else q.exp() @ (q - p)
            )
    assert 0 < sum(len(each.held) for each in batch) < sum(len(each.tokens) for each in batch)
    torch.testing.assert_close(goal.loss(now, batch, start=start), torch.stack(terms).mean())


def test_unlearning_from_the_command_line(shell, pools, model, tmp_path):
    line = f"icl remove-backdoor --model {model} --steps 2 --trigger cf"
    assert "--trigger with --pool" in shell(f"{line} --out a", status=2).stderr
    log = parse(shell(f"{line} --trigger mn --pool {pools['sst2']} --corpus {pools['rte']} --out a").stdout)
    assert (log[0]["training"]["triggers"], log[0]["training"]["length"], len(log)) == (["cf", "mn"], 128, 3)
    assert "trained to ignore" in (tmp_path / "a/README.md").read_text()
