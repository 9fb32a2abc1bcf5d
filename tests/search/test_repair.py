import pytest

from routetune.search.repair import repair
from routetune.space.knobs import Knob

KNOBS = [
    *(Knob(f"-pass{number}", "on", ("on", "off")) for number in range(64)),
    Knob("-level", "all", ("none", "basic", "all")),
    Knob("-careful", "off", ("on", "off")),
]


def repaired(works):
    asking, builds = repair(KNOBS), 1
    try:
        changes = next(asking)
        while True:
            changes, builds = asking.send(works(changes)), builds + 1
    except StopIteration as stop:
        return stop.value, builds


@pytest.mark.parametrize(
    ("needed", "most"),
    [
        ({"-pass41": "off"}, 13),
        ({"-pass3": "off", "-pass60": "off"}, 23),
        ({"-careful": "on"}, 20),
        ({"-level": "none"}, 20),
    ],
)
def test_just_what_is_needed_is_found_in_few_builds(needed, most):
    found, builds = repaired(lambda changes: needed.items() <= changes.items())
    assert found == needed
    assert builds <= most


def test_a_cure_is_found_although_other_changes_are_fatal():
    assert repaired(lambda changes: changes == {"-pass9": "off"})[0] == {"-pass9": "off"}
    assert repaired(lambda _: False)[0] == {}
