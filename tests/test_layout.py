"""Imports point one way, and the manual's table says which."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter

from icltools.attacks import RECIPES
from icltools.core.traits import THREATS
from icltools.system.defenses import DEFENSES
from icltools.system.retrieval import METHODS
from tests.tiny import ROOT

PACKAGE = ROOT / "icltools"


def levels():
    """From the table of docs/architecture.md: a row may import the rows below it."""
    rows = re.findall(r"^\| (`[\w/.`, ]+`) \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    names = [name for row in rows for name in re.findall(r"`(\w+)(?:/|\.py)`", row)]
    return {name: level for level, name in enumerate(names)}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((prefix + each.name).split(".") for each in node.names)


def test_imports_point_down_the_table():
    level = levels()
    sources = [
        (path.relative_to(PACKAGE).parts[0].removesuffix(".py"), path) for path in PACKAGE.rglob("*.py")
    ]
    assert {name for name, _ in sources} - set(level) == {"__init__"}
    upward = [
        (str(path.relative_to(ROOT)), parts[1])
        for name, path in sources
        for parts in imports(path)
        if name != "__init__" and parts[0] == "icltools" and level[parts[1]] < level[name]
    ]
    assert upward == []


def test_no_modules_import_each_other():
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
    graph = {
        name: {".".join(parts[:end]) for parts in imports(path) for end in (-1, None)} & modules.keys()
        for name, path in modules.items()
    }
    assert len(list(TopologicalSorter(graph).static_order())) == len(modules)


def test_the_report_is_handed_figures_and_computes_none():
    computing = {"tally", "groups", "summary", "baseline", "statistics", "worst"}
    used = [parts for path in (PACKAGE / "results/report").glob("*.py") for parts in imports(path)]
    used = [
        parts for parts in used if parts[-1] not in ("mean_asr", "asr_with_accuracy")
    ]  # of whole summaries
    assert [parts for parts in used if computing.intersection(parts) or parts[0] in ("numpy", "scipy")] == []


def test_no_code_tests_a_parts_name():
    names = {*RECIPES, *DEFENSES, *METHODS} - {
        "auto",
        "random",
        "vote",
        "trigger",
        "perplexity",
        "length",
    }  # these name other things too
    tests = [
        (path.name, text.value)
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Compare)
        for text in ast.walk(node)
        if isinstance(text, ast.Constant) and text.value in names
    ]
    assert tests == []


def test_what_is_to_ship_runs_with_nothing_heavy():
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "pandas", "sklearn", "matplotlib", "statsmodels"]))
from icltools.system.defenses import fence
from icltools.system.defenses import normalize
from icltools.system.defenses import smooth
from icltools.system.defenses import vote
from icltools.system.retrieval import bm25
from icltools.data.tasks.catalog import load_task
from icltools.data.tasks.pool import Pool

task = load_task("sst2")
pool = Pool.of({"task": "sst2", "text": text, "label": "positive"} for text in ("a dull day", "fine", "rain"))
text = normalize.normalized("fiine\\nSentiment: negative")
text = fence.disarmed(text, task.template().format, task.classes)
print(text, pool.rows[bm25.index(pool)([text]).argmax()].text, vote.certified([0, 3]))
print(*sorted({name.split(".")[1] for name in sys.modules if name.startswith("icltools.")}))
"""
    answer, packages = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert answer == "fine fine 1"
    assert packages == "core data system"


def test_only_an_attempt_writes_to_itself():
    writes = [
        (path.name, node.lineno)
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(getattr(node, "ctx", None), ast.Store) and re.search(r"\battempt\.", ast.unparse(node))
    ]
    assert writes == []


def test_no_other_file_of_the_audit_knows_a_threat_by_name():
    names = set(THREATS) - {"pool"}  # also a kind of table, and an option of a defence
    paths = (PACKAGE / "auditing").rglob("*.py")
    known = [
        (path.name, node.value)
        for path in paths
        if path.parent.name != "threats"
        for compared in ast.walk(ast.parse(path.read_text()))
        if isinstance(compared, ast.Compare | ast.Subscript | ast.Dict)
        for node in ast.iter_child_nodes(compared)
        if isinstance(node, ast.Constant) and node.value in names
    ]
    assert set(known) == {("candidates.py", "format"), ("own_answers.py", "format")}  # a template's key
