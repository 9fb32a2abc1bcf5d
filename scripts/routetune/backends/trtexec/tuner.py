"""A command line for trtexec's own tuner, taken apart into a config."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from routetune.backends.trtexec.command import Command, files_in
from routetune.errors import ConfigError, nearest
from routetune.files import Json, read_user_text
from routetune.space.expression import without_comments

_SEARCHES = ("fast", "full", "mixed", "mixed-fast")
_EXPRESSION = ("--tuneBuildRoutes", "--tuneBuildRouteFile")
_SWITCHES = ("--saveAllEngines", "--continue", "--dryRun")
# What trtexec keeps from its children, and --device, since each job sees one GPU only.
_VALUED = (
    *(*_EXPRESSION, "--tuningSearch", "--tuningCacheFile", "--tuningTimeOut"),
    *("--setBuildRoute", "--saveEngine", "--tuningResultFile", "--device"),
)
_METRICS = {"l0": "L0", "l1": "L1", "l2": "L2", "linf": "LInf", "cos": "Cosine"}


class Tuner(Command):
    @classmethod
    def of(cls, words: Sequence[str]) -> "Tuner":
        """The program may be left out."""
        named = words and not words[0].startswith("-")
        return cls(words if named else ["trtexec", *words])

    @property
    def tunes(self) -> bool:
        asks = self.has("--helpBuildRoute") or self.has("-h")
        return not asks and any(map(self.has, ("--continue", *_EXPRESSION)))

    @property
    def search(self) -> str:
        return self.value("--tuningSearch") or "fast"

    @property
    def engine(self) -> Path | None:
        return Path(path) if (path := self.value("--saveEngine")) else None

    @property
    def cache(self) -> Path | None:
        given = self.value("--tuningCacheFile")
        return Path(given or "best_config.json") if given != "" else None

    @property
    def child(self) -> Command:
        """What is run for each route."""
        return Command(self._without(*_SWITCHES, *_VALUED))

    def has(self, flag: str) -> bool:
        return self.value(flag) is not None

    def cache_to_continue(self) -> Path:
        if others := self._without("--continue", "--tuningCacheFile")[1:]:
            raise ConfigError(
                f"--continue takes every flag from the cache file, so remove {others[0]}."
            )
        if self.cache is None:
            raise ConfigError("--continue needs a path in --tuningCacheFile.")
        return self.cache

    def continued(self, header: Json) -> "Tuner":
        """The command that began a cache. As in trtexec, the program is the present one."""
        began = Tuner([self.words[0], *header["argv"][1:]])
        words = began._without(*_EXPRESSION, "--continue", "--tuningCacheFile")
        routes = f"--tuneBuildRoutes={header['tuning_expr']}"
        return Tuner([*words, routes, f"--tuningCacheFile={self.cache}"])

    def check(self) -> None:
        for flag in _VALUED:
            if flag in self.words:
                raise ConfigError(f"{flag} needs a value, joined to it as in {flag}=VALUE.")
        if all(map(self.has, _EXPRESSION)):
            raise ConfigError(f"Give either {' or '.join(_EXPRESSION)}, not both.")
        if self.search not in _SEARCHES:
            raise ConfigError(
                f"--tuningSearch cannot be '{self.search}'; it takes {', '.join(_SEARCHES)}. "
                + (
                    "For auto, put the command in a config and run `routetune tune`."
                    if self.search == "auto"
                    else nearest(self.search, _SEARCHES)
                )
            )
        if self.has("--dryRun") and self.search.startswith("mixed"):
            raise ConfigError(
                f"--dryRun cannot list {self.search}, whose second phase follows from timings. "
                "--tuningSearch=fast lists the first."
            )
        if self.has("--saveAllEngines") and self.engine is None:
            raise ConfigError("--saveAllEngines names its files after --saveEngine. Add that.")

    def expression(self) -> str:
        """On one line and without comments, which is how trtexec reads it back."""
        file = self.value("--tuneBuildRouteFile")
        text = read_user_text(Path(file)) if file else self.value("--tuneBuildRoutes") or ""
        return " ".join(without_comments(text).split())

    def device(self) -> int | None:
        return self._whole("--device")

    def config(self) -> Json:
        seconds = self._whole("--tuningTimeOut") or 0
        return {
            "backend": "trtexec",
            "trtexec": self.child.words,
            "routes": self.expression(),
            "search": self.search,
            # trtexec resumes by counting rows, so the second phase must pick the knobs it would.
            "min_gain": 0 if self.search.startswith("mixed") else None,
            "keep_engines": "all" if self.has("--saveAllEngines") else "best",
            "budget": {"seconds": seconds if seconds > 0 else None},
        }

    def header(self, tuner_version: str, default_route: str) -> Json:
        """A cache's first line. trtexec restarts from `argv` and `tuning_expr`."""
        anchored = Tuner([self.words[0], *map(_anchored, self.words[1:])])
        files = {
            "onnx": anchored.value("--onnx"),
            "save_engine": anchored.value("--saveEngine"),
            "inputs": next(anchored.tensors("--loadInputs"), None),
            "ref_outputs": next(anchored.tensors("--loadRefOutputs"), None),
        }
        metric = self.algorithm
        return {
            "tuner_version": tuner_version,
            "accuracy_algorithm": _METRICS.get(metric.lower(), metric),
            "accuracy_parameter": {
                "atol": self._number("--atol", 1e-5),
                "rtol": self._number("--rtol", 1e-5),
                "epsilon": self._number("--accuracyThreshold", 0.0),
            },
            "searching_algorithm": self.search,
            "command_line": shlex.join(self.words),
            "default_build_route": default_route,
            "tuning_expr": self.expression(),
            "files": {key: value for key, value in files.items() if value},
            "argv": anchored.words,
        }

    def _without(self, *flags: str) -> list[str]:
        return [word for word in self.words if word.partition("=")[0] not in flags]

    def _whole(self, flag: str) -> int | None:
        given = self.value(flag)
        if given is not None and not re.fullmatch(r"-?[0-9]{1,18}", given):
            raise ConfigError(f"{flag} takes a whole number, not '{given}'.")
        return None if given is None else int(given)

    def _number(self, flag: str, default: float) -> float:
        """The children judge the value. The header only repeats it for a reader."""
        given = self.value(flag) or ""
        readable = re.fullmatch(r"[0-9]{0,18}\.?[0-9]{1,18}([eE][+-]?[0-9]{1,2})?", given)
        return float(given) if readable else default


def _anchored(word: str) -> str:
    """With the paths that trtexec makes absolute, so that a sweep continues from any folder."""
    flag, _, value = word.partition("=")
    if flag in ("--onnx", "--saveEngine", "--tuneBuildRouteFile") and value:
        return f"{flag}={Path(value).absolute()}"
    if flag not in ("--loadInputs", "--loadRefOutputs") or "," in str(Path.cwd()):
        return word  # trtexec splits these at every comma
    items = value.split(",")
    for at, item in enumerate(items):
        for path in files_in(item):
            before, _, after = item.rpartition(path)
            items[at] = f"{before}{Path(path).absolute()}{after}"
    return f"{flag}={','.join(items)}"
