"""Code outside backends/ and search/ asks a plugin what it can do, and not what it is called."""

import ast

import pytest

from routetune.backends import BACKENDS
from routetune.search import SEARCHES
from tests.project import ROOT

PACKAGE = ROOT / "scripts/routetune"
NAMES = {*BACKENDS, *SEARCHES, *(key for name in BACKENDS for key in BACKENDS[name].keys)}
# The drop-in stands in for trtexec itself, and a space counts routes in trtexec's two orders.
EXEMPT = ("backends/", "search/", "cli/drop_in.py", "cli/sweep.py", "space/space.py")


def comparisons(source):
    tree = ast.parse(source)
    constants = {
        target.id: node.value
        for node in tree.body
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare | ast.Match):
            text, parts = ast.unparse(node), list(ast.walk(node))
            for name in (part.id for part in ast.walk(node) if isinstance(part, ast.Name)):
                parts += ast.walk(constants[name]) if name in constants else ()
            found = NAMES & {part.value for part in parts if isinstance(part, ast.Constant)}
            # Other settings are `auto` too, and the command line has a command called trtexec.
            is_setting = "search" in text or "backend" in text
            if (found - {"auto"} and "words[" not in text) or (found and is_setting):
                yield text


def test_no_code_outside_compares_against_a_name():
    files = {str(path.relative_to(PACKAGE)): path for path in PACKAGE.rglob("*.py")}
    outside = {name: path for name, path in files.items() if not name.startswith(EXEMPT)}
    assert "steps/probe.py" in outside
    found = {name: list(comparisons(path.read_text())) for name, path in outside.items()}
    assert {name: tests for name, tests in found.items() if tests} == {}


@pytest.mark.parametrize(
    "source",
    [
        "settings.search != 'auto'",
        "name in ('fast', 'full')",
        "GPU = {'cuda'}\nname in GPU",
        "'kernel' in config",
        "match name:\n  case 'tensorrt': pass",
    ],
)
def test_each_way_to_compare_is_seen(source):
    assert list(comparisons(source))
