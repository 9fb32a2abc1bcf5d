"""Asks this machine's device for its knobs, and leaves results/ alone."""

from routetune.execution.remote import identify
from routetune.files import Json
from routetune.space.knobs import KnobDatabase
from routetune.study.apart import request_of


def knob_database(config: Json) -> KnobDatabase:
    """The back end's own, for which no model is needed."""
    request = request_of(config)
    return identify(request.settings, request.pool.slots[0]).knobs
