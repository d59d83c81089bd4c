"""Imports point one way, and the manual's table says which."""

import ast
import re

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
