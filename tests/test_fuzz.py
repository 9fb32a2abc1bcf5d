"""Whatever is typed, a parser gives a result or one of our own errors."""

import json
from contextlib import suppress

from hypothesis import example, given, settings
from hypothesis import strategies as st

from routetune import ExpressionError, Space
from routetune.axes import studies
from routetune.backends import BACKENDS
from routetune.config import Settings
from routetune.errors import ConfigError
from routetune.model.graph import Port
from routetune.model.shapes import between, parse_shape, resolve, written
from routetune.schemas import schema
from routetune.space.constraints import Constraints
from routetune.space.knobs import knobs_of, read_database
from tests.knobs import SMALL

quick = settings(derandomize=True, max_examples=150, database=None, deadline=None)
KNOBS = knobs_of(read_database(SMALL))
SPACE = Space.parse("-a=[on|off] -b=[0|1|2] -n=[0|3]", SMALL)


def texts(*pieces):
    """Mostly of the parser's own words, so that they get past its first check."""
    known = st.sampled_from(pieces)
    return st.lists(st.one_of(known, known, known, st.characters()), max_size=9).map("".join)


def nested(leaves, keys):
    def wider(inner):
        return st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3)

    return st.recursive(leaves, wider, max_leaves=5)


PLAIN = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
SHAPES = texts(*"0128x,:[]() -", "\u00d7", "\u00b2", "pow2", "[1,2]", "[1:4]", "1x2", "9" * 13)


@quick
@given(texts(*"[]|= #\n\t012", "-a=", "-b=[", "-n=", "on", "off", "...", "9" * 5000, "\ufeff"))
def test_expressions(text):
    with suppress(ExpressionError):
        space = Space.parse(text, SMALL)
        assert Space.parse(space.route("fast", 0), SMALL).baseline == space.baseline


@quick
@given(
    texts(
        *("-a", "-b", "-n", " == ", " < ", " in ", "not ", " and ", " if ", " else ", "on", "min"),
        *("-a == on", "-b > 0", "[0]", " ** ", " // ", " << ", "1e999", *"()[]{}01,.'%*:\0"),
    )
)
@example("\ud800")
@example("[0][1] == 0")
@example("not " * 900 + "-a == on")
@example("min(*[0]).real.x == 0")
def test_constraints(text):
    with suppress(ExpressionError):
        assert Constraints([text], KNOBS, SPACE).broken({"-n": "0"}) in (None, text)


@settings(quick, max_examples=40)
@given(st.sampled_from(["option", "allowed_values", "default_value", "help", "risk"]), st.data())
def test_knob_databases(key, data):
    content = json.loads(SMALL)
    content["tuner_options"][0][key] = data.draw(PLAIN | texts(*"[]|=", "-a", "on", "int", "..."))
    with suppress(ExpressionError):
        assert Space.parse("-a=[on|off]", json.dumps(content)).count("full") == 2


@quick
@given(SHAPES | nested(SHAPES | PLAIN, st.sampled_from(["min", "opt", "max"])))
def test_shapes(given):
    with suppress(ConfigError):
        for study in studies({"model": "m.onnx", "shapes": {"x": given}}):
            profile = resolve([Port("x", "float32", None)], study["shapes"], [])["x"]
            assert between(profile["opt"], profile)
            assert parse_shape("x", written(profile["opt"])) == profile["opt"]


KEYS = {key: rules for name in BACKENDS for key, rules in BACKENDS[name].keys.items()}
KEYS |= schema("config")["properties"]
INNER = sorted({"entry", *(key for rules in KEYS.values() for key in rules.get("properties", {}))})


@quick
@given(st.sampled_from(sorted(KEYS)), nested(PLAIN, st.sampled_from(INNER) | PLAIN))
def test_configs(key, value):
    with suppress(ConfigError):
        assert all(Settings.of(study).name for study in studies({"model": "m.onnx", key: value}))
