"""Knob databases of our own, for tests."""

import json

from routetune import Space
from routetune.space.expression import Term
from routetune.space.knobs import Knob


def database(**forms):
    """Each keyword is a knob without its dash, and gives (allowed values, default[, help])."""
    options = [
        {
            "option": f"-{name}",
            "allowed_values": f"-{name}={form}",
            "default_value": default,
            "help": "".join(text),
        }
        for name, (form, default, *text) in forms.items()
    ]
    return json.dumps({"tuner_version": "1", "tuner_options": options})


SMALL = database(a=("[on|off]", "on"), b=("[0|1|2]", "0"), n=("int", "20"), m=("[1|2|...]", "0"))


def switches(count):
    text = database(**{f"k{number}": ("[off|on]", "off") for number in range(count)})
    return Space.parse(" ".join(f"-k{number}=[off|on]" for number in range(count)), text)


def space_of(knobs):
    """The space of every value of each knob, given as name -> (values, default)."""
    listed = [Knob(name, default, tuple(values)) for name, (values, default) in knobs.items()]
    return Space([Term(knob, knob.values, fixed=False) for knob in listed])
