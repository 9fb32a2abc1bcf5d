"""Gets a worker more memory, after it was killed for want of it, before its route is blamed."""

import os
import re
import signal

from routetune.errors import KilledError, MachineError, RouteError

# Snakemake tells a cluster's job which attempt it is, but not how many there may be.
ATTEMPT, RETRIES = "ROUTETUNE_ATTEMPT", "ROUTETUNE_RETRIES"
# More might fit no node. And SLURM fails a job in which anything was killed for memory, so one
# more retry has to be left, in which the job finds its recorded result.
_MOST_RAISES = 2
_REFUSED = re.compile(r"^out of memory$|std::bad_alloc|Cannot allocate memory", re.MULTILINE)


def is_killed(error: RouteError) -> bool:
    """The system kills what runs out of memory, but so may a user. Only one comes back."""
    return isinstance(error, KilledError) and error.signal == signal.SIGKILL


def ask_cluster_for_more(error: RouteError, log: str) -> None:
    """Fails the job if memory ran out, and Snakemake will submit it again with more."""
    attempt, retries = (int(os.environ.get(name, 0)) for name in (ATTEMPT, RETRIES))
    ran_out = is_killed(error) or _REFUSED.search(f"{error}\n{log}")
    if ran_out and 0 < attempt <= min(retries, _MOST_RAISES):
        raise MachineError(
            f"A worker seems to have run out of memory ({error}), so its job is tried again with "
            "more. To start with more, use --set-resources trial:mem_mb=N."
        ) from error
