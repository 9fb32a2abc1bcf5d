"""What routetune requires of other packages, and whether that is installed."""

import tomllib
from collections.abc import Iterable
from importlib.metadata import PackageNotFoundError, requires, version

from packaging.requirements import Requirement

from routetune.schemas import FLOW


def required(extra: str = "") -> list[Requirement]:
    """On this machine: what an extra adds or, with none, routetune's own dependencies."""
    if (path := FLOW / "pyproject.toml").exists():  # a checkout may be newer than its install
        project = tomllib.loads(path.read_text("utf-8"))["project"]
        lines = project["optional-dependencies"][extra] if extra else project["dependencies"]
    else:
        lines = [line for line in requires("routetune") or () if ("extra" in line) == bool(extra)]
    listed = map(Requirement, lines)
    here = (one for one in listed if not one.marker or one.marker.evaluate({"extra": extra}))
    return [Requirement(f"{one.name}{one.specifier}") for one in here]


def installed_version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def unmet(requirements: Iterable[Requirement]) -> list[Requirement]:
    versions = ((one, installed_version(one.name)) for one in requirements)
    return [one for one, found in versions if not (found and one.specifier.contains(found, True))]
