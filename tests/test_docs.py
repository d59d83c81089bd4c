"""The manual's commands run, and its reference is current."""

import re
import shutil
import subprocess
import sys
import zipfile

import pytest

import icltools
from tests.helpers import parse
from tests.tiny import ROOT

REAL_MODELS = r"HuggingFaceTB/SmolLM2-\d+M"


def blocks(page, language="sh"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def run(shell, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    return lambda script: shell(f"set -e\n{script}")


def test_the_command_reference_is_current():
    written = subprocess.check_output([sys.executable, ROOT / "scripts/command_reference.py"], text=True)
    assert written == (ROOT / "docs/commands.md").read_text(), "run `make reference`"


def test_the_commands_of_the_readme_and_of_extending(run, model, tmp_path):
    script = "".join(
        block
        for page in (
            "README.md",
            "docs/python.md",
            "docs/defenses.md",
            "docs/answers.md",
        )
        for block in blocks(page)
        if "icl " in block
    )
    script = script.replace("--recipe auto --model", "--recipe auto --query-budget 20 --model")
    python = "".join(blocks("docs/python.md", "python"))
    printed = run(re.sub(REAL_MODELS, model, f"{script}\npython - <<'END' >&2\n{python}END")).stdout
    main, transfer, own, _, fenced, choices, answers = parse(printed)
    assert (fenced["change"]["n"], choices["n"], answers["n"]) == (40, 8, 8)
    assert (main["n"], main["asr_kind"], transfer["asr_kind"]) == (40, "drop", "transfer")
    assert own["asr"] == 0  # lower case undoes the shouting


def test_the_readme_leads_an_engineer_to_a_deployed_guard(run):
    audit, harden = [block for block in blocks("README.md", "text") if "router.py" in block]
    (deployed,) = blocks("README.md", "py")
    commands = f"{audit.strip()} || echo $?\n{harden.strip()} --threats query --effort 40"
    script = f"{commands}\npython - <<'END'\n{deployed}print(team)\nEND"
    assert [line for line in run(script).stdout.splitlines() if line[0] != "{"] == ["1", "delivery"]


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("audit", '"status":"fail"'),
        ("applications", '"status":"measured"'),
        ("methods", "textfooler"),
        ("models", '"clean_accuracy"'),
        ("records", '"pred":"'),
        ("figures", "ASR change"),
        ("clusters", "swap-labels"),
        ("backdoors", '"trigger":"cf"'),
    ],
)
def test_the_example_that_opens_a_guide(page, expected, run, model):
    (example,) = blocks(f"docs/{page}.md")
    readme = "".join(blocks("README.md")).splitlines()
    two_files = [line for line in readme if line.startswith(("mkdir", "icl build-pool"))]
    script = "\n".join([*two_files, example] if "results/" in example else [example])
    script = script.replace("--steps 70", "--steps 2")
    assert expected in run(re.sub(REAL_MODELS, model, script)).stdout


def test_the_example_that_opens_the_studies(shell, model, warm, tmp_path):
    (example,) = blocks("docs/studies.md")
    shell(f"cd {ROOT} && {example.strip()} MODEL={model} OUT={tmp_path} VENV= BIN={warm}")
    assert "| TB |" in (tmp_path / "table1.md").read_text()
    assert (tmp_path / "table1-details.md").read_text().count("textbugger") >= 2


def test_the_walk_from_a_failed_audit_to_a_passing_one(run, tmp_path):
    with (tmp_path / "examples/router/icl.toml").open("a") as settings:
        print("effort = 40", file=settings)
    done = run("".join(blocks("docs/hardening.md")))
    assert done.stderr.index("it failed") < done.stderr.index("nothing helps")
    assert [verdict["status"] for verdict in parse(done.stdout)[-8:-5]] == ["pass", "pass", "pass"]


@pytest.mark.real
def test_the_walkthrough(run, tmp_path):
    printed = run("".join(blocks("docs/files.md"))).stdout
    assert "ASR change" in printed
    (clean,) = icltools.summarize(icltools.read(tmp_path / "results/tickets/plain.jsonl"))
    assert clean["clean_accuracy"] > 0.5


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = [
        (page.parent / path if path else page, anchor)
        for page in pages
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert links
    assert [target for target, _ in links if not target.exists()] == []
    assert [
        (target.name, anchor) for target, anchor in links if anchor and anchor not in anchors(target)
    ] == []


def test_the_wheel_has_every_file_of_the_packages(tmp_path):
    for name in ("cli", "icltools"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    sources = {
        str(path.relative_to(tmp_path)).replace("cli/", "icl_cli/", 1)
        for path in tmp_path.glob("*/**/*")
        if path.is_file()
    }
    build = [
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "-w",
        "dist",
        ".",
    ]
    subprocess.run(build, cwd=tmp_path, check=True)
    assert sources <= set(zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))).namelist())
