"""Finds back ends and searches by name, among the entry points of the installed packages."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

from routetune.errors import ConfigError, nearest
from routetune.schemas import FLOW

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

Base = TypeVar("Base")
_OURS = "routetune"


class Registry(Generic[Base]):
    """A plugin is imported only when it is asked for, so a broken one harms no other."""

    def __init__(self, group: str, noun: str, base: type[Base]) -> None:
        self._group, self._noun, self._base = group, noun, base
        self.faults: dict[str, str] = {}  # why `loadable` has left a plugin out

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._entries))

    def __getitem__(self, name: str) -> type[Base]:
        return self._load(self._entry(name))

    def package(self, name: str) -> str:
        """The one that provides the plugin. It refuses an unknown name, and imports nothing."""
        return _package(self._entry(name))

    def loadable(self) -> Iterator[tuple[str, type[Base]]]:
        for name in self:
            try:
                yield name, self._load(self._entries[name][0])
            except ConfigError as error:
                self.faults[name] = str(error)

    def _entry(self, name: str) -> "EntryPoint":
        if name not in self._entries:
            raise ConfigError(
                f"Unknown {self._noun} '{name}'; there are {', '.join(self)}. {nearest(name, self)}"
            )
        if len(entries := self._entries[name]) > 1:
            packages = " and ".join(map(_package, entries))
            raise ConfigError(f"{packages} each have a {self._noun} '{name}'. Uninstall one.")
        return entries[0]

    def _load(self, entry: "EntryPoint") -> type[Base]:
        try:
            found = entry.load()
            if not (isinstance(found, type) and issubclass(found, self._base)):
                raise TypeError(f"{entry.value} is no subclass of {self._base.__name__}")
        except (Exception, SystemExit) as error:
            raise ConfigError(
                f"The {self._noun} '{entry.name}' of {_package(entry)} does not load: {error!r}."
            ) from error
        return found

    @cached_property
    def _entries(self) -> dict[str, list["EntryPoint"]]:
        # Most jobs look nothing up, and need not pay for these imports.
        import tomllib
        from importlib.metadata import EntryPoint, entry_points

        entries = list(entry_points(group=self._group))
        if (project := FLOW / "pyproject.toml").exists():
            # A checkout may not be installed, or may have changed since it was.
            own = tomllib.loads(project.read_text("utf-8"))["project"]["entry-points"][self._group]
            entries = [entry for entry in entries if _package(entry) != _OURS]
            entries[:0] = (EntryPoint(name, value, self._group) for name, value in own.items())
        return {one.name: [e for e in entries if e.name == one.name] for one in entries}


def _package(entry: "EntryPoint") -> str:
    return entry.dist.name if entry.dist else _OURS
