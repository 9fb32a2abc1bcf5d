import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from routetune import ExpressionError, Space
from routetune.space.knobs import default_expression, idle_knobs, knobs_of, read_database
from tests.knobs import SMALL, database, switches


def test_counts_and_indices():
    space = Space.parse("-a=[on|off] -b=[0|1|2]", SMALL)
    assert (space.count("full"), space.count("fast")) == (6, 4)
    assert space.route("fast", 1) == "-a=on -b=1"
    assert space.route("full", 4) == "-a=off -b=1"
    with pytest.raises(IndexError):
        space.route("full", 6)


def test_any_index_of_a_vast_space_is_found():
    space, index = switches(210), 2**209 + 5
    on = [word for word in space.route("full", index).split() if word.endswith("=on")]
    assert on == ["-k0=on", "-k207=on", "-k209=on"]
    assert space.full_index(space.make(dict(word.split("=") for word in on))) == index


def test_white_space_comments_and_open_knobs():
    space = Space.parse("\ufeff# why\r\n-a=[on |\toff]\u00a0-n=[08|+16] # -b=1\n\n-m=3", SMALL)
    assert space.route("full", 3) == "-a=off -n=16 -m=3"
    assert space.route("fast", 0) == "-a=on -n=20 -m=3"


def test_an_id_survives_a_reordered_or_longer_expression():
    short = Space.parse("-a=[on|off]", SMALL).make({"-a": "off"})
    longer = Space.parse("-n=20 -b=[2|0] -a=[off|on]", SMALL).make({"-a": "off", "-b": "0"})
    assert short.id == longer.id != Space.parse("-a=on", SMALL).baseline.id


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("-a=on -a=[on|off]", "given twice"),
        ("-n=[1|01]", "lists '1' twice"),
        ("-n=[1|x]", "whole number"),
        ("a=on", "Did you mean '-a'"),
        ("-a=ON", "Did you mean 'on'"),
        ("-a = on", "no space around"),
        ("# -a=on", "names no knob"),
    ],
)
def test_refusals_name_their_cause(expression, message):
    with pytest.raises(ExpressionError, match=message):
        Space.parse(expression, SMALL)


@pytest.mark.parametrize("text", ["", SMALL[:80], '{"tuner_options": [{"option": "-a"}]}'])
def test_a_bad_database_is_refused(text):
    with pytest.raises(ExpressionError, match="knob database"):
        Space.parse("-a=on", text)


@settings(derandomize=True, max_examples=300, database=None, deadline=None)
@given(st.lists(st.sampled_from([*"[]|= #\n012", "-a", "-b", "-n", "on", "off", "...", "é"])))
def test_any_text_parses_or_raises_our_error(pieces):
    try:
        space = Space.parse("".join(pieces), SMALL)
    except ExpressionError:
        return
    assert Space.parse(space.route("full", 0), SMALL).count("full") == 1


def test_the_default_expression_goes_by_the_help_text():
    switch = "[on|off]"
    text = database(
        plain=(switch, "on", "Fuse convolutions."),
        exact=(switch, "on", "Enable sigmoid approximation."),
        rough=(switch, "off", "Allow imprecise masks."),
        mask=(switch, "off", "Use causal mask."),
        open=("int", "0"),
    )
    knobs = knobs_of(read_database(text))
    assert default_expression(knobs, lossy=False) == "-plain=[on|off] -exact=[on|off]"
    assert default_expression(knobs, lossy=True).endswith("-exact=[on|off] -rough=[on|off]")
    assert idle_knobs(knobs.values(), ["MatMul"]) == {"-plain"}
    assert idle_knobs(knobs.values(), ["Conv"]) == idle_knobs(knobs.values(), None) == set()
