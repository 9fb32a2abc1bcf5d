import ast
import re

import pytest

from tests.project import ROOT

HEADINGS = re.findall(r"(?m)^### (.*)$", (ROOT / "docs/troubleshooting.md").read_text())


def texts(node):
    """The strings in some code, apart from docstrings, with {} for each field of an f-string."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(p.value if isinstance(p, ast.Constant) else "{}" for p in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from texts(child)


def quotes(heading, text):
    """Whether the text has the heading's pieces in order, with anything for its dots."""
    pieces = (re.escape(piece.strip()) for piece in heading.strip("`").split("...") if piece)
    return bool(re.search(".*".join(pieces), text))


@pytest.fixture(scope="module")
def messages():
    files = (ROOT / "scripts").rglob("*.py")
    return [text for file in files for text in texts(ast.parse(file.read_text())) if " " in text]


def test_each_quoted_message_is_in_the_source(messages):
    assert HEADINGS
    assert [one for one in HEADINGS if not any(quotes(one, text) for text in messages)] == []


def test_a_reworded_message_is_noticed():
    (text,) = texts(ast.parse('"""x holds no samples"""\nsay(f"{folder} has no " "samples.")'))
    assert quotes("`... has no samples`", text)
    assert not quotes("`... holds no samples`", text)
