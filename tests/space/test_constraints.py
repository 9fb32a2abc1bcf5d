import pytest

from routetune import ExpressionError, Space
from routetune.space.constraints import Constraints
from routetune.space.knobs import knobs_of, read_database
from tests.knobs import SMALL, database


def holds(text, values):
    space = Space.parse("-a=[on|off] -b=[0|1|2]", SMALL)
    return Constraints([text], knobs_of(read_database(SMALL)), space)(values)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("not (-a == off and -b > 1)", False),
        ("-a == 'off' or -b == 0", True),
        ("-b == '2'", True),
        ("-b * -n <= 39", False),  # -n is not in the expression, and so at its default of 20
        ("-n - -b == 18 and -b > -1", True),
        ("-b in [0, 1] or -a in (on,)", False),
        ("max(-b, 1) == 2", True),
    ],
)
def test_conditions(text, expected):
    assert holds(text, {"-a": "off", "-b": "2"}) is expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("-aa == on", "Did you mean '-a'"),
        ("-a == of", "Did you mean 'off'"),
        ("-a == 'of'", "Did you mean 'off'"),
        ("-a = on", "does not parse"),
        ("-a", "no comparison"),
        ("-a > 1", "fails"),
        ("-a != True", "-a cannot be 'True'"),
        ("-b not in [1, 7]", "-b cannot be '7'"),
        ("-a == off and on == -b", "-b cannot be 'on'"),
        ("not (-a and -b > 1)", "compare -a with a value"),
        ("open(-a) == 1", "takes the value 'open'"),
        ("(-b).__class__ == 1", "fails"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(ExpressionError, match=message):
        holds(text, {"-a": "off", "-b": "2"})


def test_a_value_that_starts_with_a_digit_needs_no_quotes():
    text = database(int8=("[off|7bit]", "off"))
    space = Space.parse("-int8=[off|7bit]", text)
    constraints = Constraints(["-int8 != 7bit and 1e3 > 1"], knobs_of(read_database(text)), space)
    assert [constraints({"-int8": value}) for value in ("off", "7bit")] == [True, False]
