"""What Snakemake cannot see: whether a finished study's files and device are still the same.

It goes by dates and by notes in .snakemake/, so it would miss a model that is swapped for an older
file, or a new driver. Where this finds a change, the study's settings file is written again, and
Snakemake redoes all that follows from it.
"""

from contextlib import suppress

from routetune.backends.base import Identity
from routetune.errors import RoutetuneError
from routetune.execution.remote import identify
from routetune.files import digest, digests_of, first_changed, read_record
from routetune.model.listing import listing_digest
from routetune.study.folders import Results, RunFolder
from routetune.study.records import Gathered, Prepared, Probed, Published, Request

_devices: dict[str, Identity | None] = {}


def device_of(request: Request) -> Identity | None:
    """None on a cluster, where asking takes a job, or where the probe will say what is wrong."""
    if not request.pool.slots:
        return None
    settings, slot = request.settings, request.pool.slots[0]
    key = digest([settings.backend, settings.options, settings.plugins, settings.threads, slot.key])
    if key not in _devices:
        _devices[key] = None
        with suppress(RoutetuneError, OSError):
            _devices[key] = identify(settings, slot)
    return _devices[key]


def unchanged_probe(request: Request, folder: RunFolder) -> Probed | None:
    """The last run's, if the user's files and the device are as they were then."""
    prepared, probed = read_record(folder.workload, Prepared), read_record(folder.probe, Probed)
    if not prepared or not probed or first_changed(prepared.stamps):
        return None
    with suppress(RoutetuneError, OSError):
        device = device_of(request)
        same_device = request.cluster or (device and device.environment == probed.environment)
        if same_device and listing_digest(request.settings) == prepared.listing:
            return probed
    return None


def is_current(request: Request, folder: RunFolder) -> bool:
    published = read_record(folder.published, Published)
    if not published or published.request_digest != request.digest or not folder.settings.exists():
        return False
    if first_changed(published.stamps) or digests_of(published.digests) != published.digests:
        return False
    return unchanged_probe(request, folder) is not None


def summary_is_current(results: Results, studies: list[str]) -> bool:
    last = read_record(results.gathered, Gathered)
    return last is not None and (last.studies, last.digests) == (studies, digests_of(last.digests))
