"""`routetune doctor`: what this machine can run, and the fix for what it cannot."""

import resource
from collections.abc import Iterator, Sequence

from routetune.backends import BACKENDS
from routetune.cli.doctor import backends, machine
from routetune.cli.doctor.finding import Finding, Status


def examine(names: Sequence[str]) -> int:
    """Prints each finding as it is made, and gives the exit status."""
    for name in names:
        BACKENDS.package(name)  # which refuses an unknown one
    # A library that crashes must not leave a core file in the user's folder.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    failed = []
    for finding in _findings(names):
        print(finding, flush=True)
        failed += [finding.subject] * (finding.status is Status.FAILED)
    print(f"\nFailed: {', '.join(failed)}." if failed else "\nNothing has failed.")
    return int(bool(failed))


def _findings(names: Sequence[str]) -> Iterator[Finding]:
    """A back end that is asked for by name is not optional."""
    yield machine.packages()
    yield machine.driver()
    if not names:
        yield machine.slurm()
    for name in names or BACKENDS:
        for finding in backends.findings(name):
            yield finding.insisted() if names else finding
    if not names:
        yield backends.default()
