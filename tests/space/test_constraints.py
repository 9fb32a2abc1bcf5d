import pytest

from routetune import ExpressionError, Space
from routetune.space.constraints import Constraints
from routetune.space.knobs import knobs_of, read_database
from tests.knobs import SMALL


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
        ("open(-a) == 1", "takes the value 'open'"),
        ("(-b).__class__ == 1", "fails"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(ExpressionError, match=message):
        holds(text, {"-a": "off", "-b": "2"})
