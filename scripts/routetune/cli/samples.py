"""Tells samples from models on a command line, where a shell has expanded `--inputs s*.npy`."""

import re
from collections.abc import Sequence
from pathlib import Path

from routetune.errors import ConfigError

CONFIG_SUFFIXES = (".yaml", ".yml", ".json")
_OPTIONS = ("--inputs", "--references")
_ARRAYS = (".npy", ".npz")
_OTHER_SAMPLES = (".pb", ".bin", ".dat", ".raw")  # a model may be named so too


def spread(words: Sequence[str]) -> list[str]:
    """With the option repeated for each sample that follows it, which is how it is parsed."""
    result: list[str] = []
    named: list[str] = []  # the models and configs that stand apart from any samples
    among: list[tuple[str, str, str]] = []
    option = first = ""
    for at, word in enumerate(words):
        if word == "--":
            result += words[at:]
            break
        if word.startswith("-"):
            name, _, first = word.partition("=")
            option = name if name in _OPTIONS else ""
        elif not option:
            named += [word] if _is_model_or_config(word) else []
        elif not first:
            first = word
        elif _is_model_or_config(word):
            among.append((word, option, first))
        elif _is_sample(word, first):
            result.append(option)
        else:
            raise _ambiguous(word, option)
        result.append(word)
    for word, option, first in among:
        # `--inputs data/*` also brings in what else is in that folder.
        folder = Path(first).parent
        if named and Path(word).parent == folder not in (Path(one).parent for one in named):
            raise _ambiguous(word, option)
    return result


def check_places(arguments: Sequence[str], samples: Sequence[str]) -> None:
    """A sample that is taken for a model would leave the real one checked on fewer."""
    for word in filter(_is_onnx, samples):
        raise ConfigError(f"{word} is a model, but stands where a sample is expected.")
    suffixes = set(_ARRAYS)
    if any(map(_is_model_or_config, arguments)):
        suffixes |= {_suffix(word) for word in samples} & set(_OTHER_SAMPLES)
    for word in arguments:
        if _suffix(word) in suffixes:
            raise ConfigError(
                f"{word} looks like a sample, but stands where a model is expected. "
                f"Put it right after {' or '.join(_OPTIONS)}."
            )


def _ambiguous(word: str, option: str) -> ConfigError:
    return ConfigError(
        f"It is not clear whether {word} is a sample for {option}. If it is, write "
        f"{option} before it. If it is a model or a config, put it before the options."
    )


def _is_onnx(word: str) -> bool:
    return word.startswith("hf://") or _suffix(word) == ".onnx"


def _is_model_or_config(word: str) -> bool:
    return _is_onnx(word) or word.lower().endswith(CONFIG_SUFFIXES)


def _is_sample(word: str, first: str) -> bool:
    if _suffix(word) in (*_ARRAYS, *_OTHER_SAMPLES) or Path(word).is_dir():
        return True
    is_glob = re.search(r"[*?[]", word) and not Path(word).exists()
    return bool(is_glob) or (_suffix(word) == _suffix(first) and not Path(first).is_dir())


def _suffix(word: str) -> str:
    return Path(word).suffix.lower()
