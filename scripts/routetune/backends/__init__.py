"""The back ends. No code outside this package asks which one it has."""

from collections.abc import Collection
from contextlib import suppress
from fnmatch import fnmatchcase
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from routetune.backends.plugin import BackendPlugin, Model
from routetune.errors import ConfigError
from routetune.files import Json
from routetune.registry import Registry

if TYPE_CHECKING:
    from routetune.backends.base import Backend

AUTO = "auto"
BACKENDS = Registry("routetune.backends", "back end", BackendPlugin)
Plugins = dict[str, type[BackendPlugin]]


def backend_class(name: str) -> "type[Backend]":
    found: type[Backend] = resolve_name(BACKENDS[name].implementation)
    return found


def names_a_model(config: Json) -> bool:
    return any(plugin.model_key in config for _, plugin in BACKENDS.loadable())


def candidates(config: Json) -> Plugins:
    """The back end that the config names, or else those that take its kind of model."""
    if (name := str(config.get("backend") or AUTO)) != AUTO:
        return {name: BACKENDS[name]}
    return _by_own_key(config) or {n: p for n, p in BACKENDS.loadable() if p.model_key == "model"}


def model_of(config: Json) -> Model:
    plugins = (plugin for plugin in candidates(config).values() if plugin.model_key in config)
    return next(plugins, BackendPlugin).model(config)


def choose(config: Json, gpus: int, cluster: bool) -> tuple[str, str]:
    """The back end to use and why. `gpus` are those visible on this machine."""
    name, why = config.get("backend", AUTO), "as chosen"
    if name == AUTO:
        name, why = _best_offer(config, None if cluster else gpus)
    plugin, start = BACKENDS[name], f"The back end is {name}, {why}, but"
    owners = _by_own_key(config)
    for key in {owner.model_key for owner in owners.values()} - {*plugin.keys}:
        names = (other for other, owner in owners.items() if owner.model_key == key)
        raise ConfigError(f"{start} the {key} key needs {' or '.join(names)}.")
    if not cluster and (missing := plugin.missing()):
        raise ConfigError(f"{start} {' and '.join(missing)} cannot be imported. {plugin.remedy}")
    return name, why


def makers_of(files: Collection[str]) -> list[str]:
    """The installed back ends whose engines have such files, for a folder that names none."""
    found = []
    for name, plugin in BACKENDS.loadable():
        if not plugin.missing() and (kind := backend_class(name)).engine_file in files:
            patterns = (kind.engine_file, *kind.beside_engine)
            if all(any(fnmatchcase(file, pattern) for pattern in patterns) for file in files):
                found.append(name)
    return found


def _by_own_key(config: Json) -> Plugins:
    return {n: p for n, p in BACKENDS.loadable() if p.model_key in config.keys() - {"model"}}


def _best_offer(config: Json, gpus: int | None) -> tuple[str, str]:
    plugins, offers = candidates(config), {}
    for name, plugin in plugins.items():
        with suppress(Exception):  # a faulty plugin must not stop a run that never named it
            if offer := plugin.offer(config, gpus):
                offers[name] = offer
    if not offers:
        blind = "see a cluster's nodes from here" if gpus is None else "tell which one is meant"
        raise ConfigError(f"backend: auto cannot {blind}. Set backend to {' or '.join(plugins)}.")
    best = max(offers, key=lambda name: offers[name][0])
    return best, offers[best][1]
