"""Finds the files that a delivered engine was made from, and the config with which to check it."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from routetune.backends import AUTO, BACKENDS, makers_of
from routetune.config import Entry
from routetune.errors import ConfigError
from routetune.files import Json
from routetune.model.listing import listed
from routetune.space.route import spell
from routetune.study.delivered import Delivered
from routetune.study.terms import KEYS, overlaid

# They say what a run is to do, and a check does something else.
_OF_A_RUN = (
    "name",
    "mode",
    "policy",
    "search",
    "start_from",
    "require",
    "forbid",
    "contest",
    "verify",
)
SAMPLES = ("inputs", "references")


def _entries(config: Json) -> list[Any]:
    given = config.get("inputs") or []
    return [
        os.path.normpath(one) if isinstance(one, str) else one
        for one in (given if isinstance(given, list) else [given])
    ]


class Whereabouts:
    """`given` is the user's config, which goes before all that is recorded."""

    def __init__(self, delivered: Delivered, given: Json) -> None:
        self._delivered, self._given = delivered, given
        self._earlier: Json = delivered.request.get("config", {})
        recorded = {key: self._earlier[key] for key in KEYS if key in self._earlier}
        self._recorded = delivered.tuned["settings"] if delivered.tuned else recorded
        # The working directory of the study's run, which a module's prefix puts farther up.
        depth = len(Path(delivered.request.get("home", "results/STUDY")).parts)
        above = delivered.folder.parents
        self._root = above[depth] if delivered.results and depth < len(above) else Path()

    @property
    def knows_limit(self) -> bool:
        recorded = self._delivered.tuned or self._earlier
        return bool(recorded) or "threshold" in self._given.get("accuracy", ())

    @property
    def has_new_samples(self) -> bool:
        """Whether the user has named samples, and others than the study's."""
        given, own = (_entries(config) for config in (self._given, self._earlier))
        return bool(given) and given != own

    @property
    def model(self) -> str | None:
        """As it was named when it was tuned."""
        source = self._delivered.manifest.get("source", {})
        name: str | None = self._recorded.get("model") or source.get("model")
        return name

    def backend(self) -> str:
        tuned, given = self._delivered.tuned, self._given.get("backend", AUTO)
        if given != AUTO and not isinstance(given, list):
            return str(given)
        if name := tuned["backend"] if tuned else self._earlier.get("backend"):
            return str(name)
        if len(makers := makers_of(self._delivered.manifest["files"])) != 1:
            raise ConfigError("The folder does not record its back end. Name it with --backend.")
        return makers[0]

    def models(self) -> Iterator[str]:
        """The places that may have the source model, the likeliest first."""
        if "model" in self._given:
            yield self._given["model"]
            return
        yield from self._places(self.model, self._earlier.get("model"))
        if results := self._delivered.results:  # an engine of edited parts is made from these
            home = self._delivered.folder.parent
            merged = (at / "merged/model.onnx" for at in (results.run_of(home.name).scratch, home))
            yield from (str(path) for path in merged if path.is_file())

    def config(self, model: str | None) -> Json:
        """For a study that builds only the default route."""
        backend, tuned, recorded = self.backend(), self._delivered.tuned, dict(self._recorded)
        if "plugins" in recorded:
            recorded["plugins"] = list(map(self._plugin, recorded["plugins"]))
        if named := recorded.get("accuracy", {}).get("evaluate"):
            file, _, function = named.rpartition(":")
            earlier = self._earlier.get("accuracy", {}).get("evaluate", "").rpartition(":")[0]
            found = next(self._places(file, earlier), file)
            recorded["accuracy"] = recorded["accuracy"] | {"evaluate": f"{found}:{function}"}
        if BACKENDS[backend].model_key != "model":  # only its own keys can say what it builds
            config = overlaid(self._earlier, self._given)
        else:
            samples = {} if self._given.get("inputs") else self._own_samples()
            config = overlaid(recorded | samples, self._given) | {"model": model}
            if tuned:
                config = {k: v for k, v in config.items() if k not in ("routes", "route_file")}
                config |= (
                    {"routes": spell(tuned["default_route"])} if tuned["default_route"] else {}
                )
                if tuned["shapes"] and not (config.get("shapes") or config.get("inputs")):
                    config["shapes"] = tuned["shapes"]
        config = {key: value for key, value in config.items() if key not in _OF_A_RUN}
        return config | {"backend": backend, "mode": "baseline"}

    def _places(self, *names: str | None) -> Iterator[str]:
        """Each as it was spelt, and then by its last name alone, as in a bundle."""
        folder, seen = self._delivered.folder, set[Path]()
        for name in filter(None, names):
            if name.startswith("hf://"):
                yield name
                return
            path = Path(name).expanduser()
            beside = (home / path.name for home in (Path(), folder.parent, folder))
            for place in (self._root / path, path, *beside):
                # An engine's own file may be called model.onnx too.
                own = place.resolve().parent == folder.resolve() and (
                    place.name in self._delivered.manifest["files"]
                )
                if place.is_file() and not own and place.resolve() not in seen:
                    seen.add(place.resolve())
                    yield str(place)

    def _plugin(self, name: str) -> str:
        """The engine has a copy of each library, with a number before its name."""
        files = self._delivered.manifest["files"]
        copies = (file for file in files if file.endswith(f"-{Path(name).name}"))
        return next((str(self._delivered.folder / f) for f in copies), None) or next(
            self._places(name), name
        )

    def _own_samples(self) -> Json:
        """The study's, if they are all still there."""
        samples = {key: list(map(self._rooted, self._earlier.get(key, ()))) for key in SAMPLES}
        with suppress(ConfigError):
            entries = [entry for group in samples.values() for entry in listed(group)]
            parts = (p for e in entries for p in (e.values() if isinstance(e, dict) else [e]))
            if entries and all(Path(part).exists() for part in parts if isinstance(part, str)):
                return samples
        return {}

    def _rooted(self, entry: Entry) -> Any:
        if isinstance(entry, dict):
            return {name: self._rooted(given) for name, given in entry.items()}
        if not isinstance(entry, str):
            return entry
        path = self._root / Path(entry).expanduser()
        return str(
            path if path.exists() else glob.escape(str(self._root)) / Path(entry).expanduser()
        )
