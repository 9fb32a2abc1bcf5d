"""The searches. They know no files, devices or back ends."""

from importlib import import_module

from routetune.errors import ConfigError, nearest
from routetune.search.base import Guide, Problem, Search

# Named, not imported: a trial's job must start without numpy and pandas.
SEARCHES = {
    "auto": ("auto", "Auto"),
    "fast": ("sweeps", "Fast"),
    "full": ("sweeps", "Full"),
    "mixed": ("mixed", "Mixed"),
    "mixed-fast": ("mixed", "MixedFast"),
}


def create_search(name: str, problem: Problem) -> Search:
    if name not in SEARCHES:
        raise ConfigError(f"Unknown search '{name}'. {nearest(str(name), SEARCHES)}")
    guided = name == "auto" and problem.guide != Guide()
    module, attribute = ("guided", "Guided") if guided else SEARCHES[name]
    search: Search = getattr(import_module(f"{__name__}.{module}"), attribute)(problem)
    return search
