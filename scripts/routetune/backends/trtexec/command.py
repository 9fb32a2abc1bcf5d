"""The user's trtexec command line: what is wrong with it, and the files that it names."""

import math
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from routetune.errors import ConfigError
from routetune.measure.settings import check_threshold

# trtexec writes these files, so their content says nothing of the next trial.
WRITTEN = ("--export", "--save", "--timingCacheFile")
THRESHOLD = "--accuracyThreshold"
_REFUSED = {
    "--loadEngine": "no route would be built",
    "--skipInference": "no route would be timed",
    "--buildOnly": "no route would be timed",
    "--tuneBuildRoutes": "give the expression as `routes:`",
    "--setBuildRoute": "fix those values in `routes:`",
    "--tuneBuildRouteFile": "name the file as `route_file:`",
    "--tuningSearch": "name the search as `search:`",
    "--tuningTimeOut": "set `budget: {seconds: ...}`",
    "--saveAllEngines": "set `keep_engines: all`",
    "--saveEngine": "the winning engine is saved in results/STUDY/best",
    "--tuningResultFile": "the results go to results/",
    "--tuningCacheFile": "every trial is kept in results/",
    "--continue": "a run always carries on from the last one",
    "--dryRun": "routetune would build all the same",
}
_TAKES_A_LIST = re.compile(r"--(\w*[sS]hapes|loadInputs|loadRefOutputs|\w+IOFormats)=")


class Command:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)

    def value(self, flag: str) -> str | None:
        """What follows the flag's `=`: empty for a bare flag, and None for an absent one."""
        return next(reversed(self.values(flag)), None)

    def values(self, flag: str) -> list[str]:
        pairs = (word.partition("=") for word in self.words)
        return [value for name, _, value in pairs if name == flag]

    def tensors(self, flag: str) -> Iterator[dict[str, str]]:
        """The file for each tensor's name, each time that the flag is given."""
        for value in self.values(flag):
            pairs = ((item, path) for item in value.split(",") for path in files_in(item))
            yield {item.rpartition(path)[0].rstrip(":").strip("'\""): path for item, path in pairs}

    @property
    def algorithm(self) -> str:
        return self.value("--accuracyAlgorithm") or "l0"

    def threshold(self) -> float | None:
        if (given := self.value(THRESHOLD)) is None:
            return None
        with suppress(ValueError):
            if 0 <= float(given) < math.inf:
                return float(given)
        raise ConfigError(f"trtexec's {THRESHOLD} takes a number of 0 or more, not '{given}'.")

    def check(self) -> None:
        for flag, reason in _REFUSED.items():
            if self.value(flag) is not None:
                raise ConfigError(f"Remove {flag} from the trtexec command: {reason}.")
        for flag, word in pairwise(self.words):
            if _TAKES_A_LIST.match(flag) and not word.startswith("-"):
                raise ConfigError(
                    f"'{word}' in the trtexec command is no flag. YAML splits a [list] at every "
                    f'comma, so put quotes around the whole of "{flag},{word}".'
                )
        if self.value("--device") not in (None, "0"):
            raise ConfigError(
                "Remove --device from the trtexec command. Each job is given a GPU of its own; "
                "choose among them with CUDA_VISIBLE_DEVICES."
            )
        model = self.value("--onnx")
        if model is not None and not is_file(model):
            raise ConfigError(f"trtexec's --onnx names {model}, which is not a file.")
        check_threshold(f"trtexec's {THRESHOLD}", self.algorithm, self.threshold())

    def program(self) -> Path | None:
        found = shutil.which(self.words[0])
        return Path(found) if found else None

    def files(self) -> list[str]:
        return [path for word in self.words[1:] for path in files_in(word)]

    def identity(self, digests: Mapping[Path, str], ignoring: str | None) -> list[str]:
        """The flags, with the content of each file in place of its path, less one's value."""
        words: list[str] = []
        for word in self.words[1:]:
            for path in files_in(word):
                before, _, after = word.rpartition(path)
                word = before + digests[Path(path)] + after
            words.append(ignoring if ignoring and word.startswith(f"{ignoring}=") else word)
        return words


def files_in(word: str) -> Iterator[str]:
    """From a path, --flag=path, --flag=path,path and --flag=name:path,name:path."""
    if word.startswith(WRITTEN):
        return
    value = word.partition("=")[2] if word.startswith("-") else word
    if is_file(value):
        yield value
        return
    for item in value.split(","):
        pieces = item.split(":")  # both a tensor's name and a path may hold colons
        tails = (":".join(pieces[start:]).strip("'\"") for start in range(len(pieces)))
        if path := next(filter(is_file, tails), None):
            yield path


def is_file(text: str) -> bool:
    try:
        return Path(text).is_file()
    except OSError:  # too long for a path
        return False
