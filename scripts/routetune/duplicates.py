"""Refuses a key that is given twice. YAML and JSON parsers keep the last, and say nothing."""

import json
import re
from collections.abc import Iterator

import yaml

from routetune.errors import ConfigError

_Keys = list[tuple[str, int]]  # those of one mapping, each with its place in the text
_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*")(\s*:)?|[{}]')


def check_keys(text: str, source: object) -> None:
    """Text that does not parse is left to whoever loads it."""
    try:
        mappings = list(_in_json(text) if _is_json(text) else _in_yaml(text))
    except (yaml.YAMLError, ValueError, RecursionError):
        return
    for keys in mappings:
        first: dict[str, int] = {}
        for key, at in keys:
            if key in first:
                earlier, later = (text.count("\n", 0, end) + 1 for end in (first[key], at))
                raise ConfigError(
                    f"{source}, line {later}: the key '{key}' is a duplicate of that on line "
                    f"{earlier}, whose value would be dropped. Join them, or remove one."
                )
            first[key] = at


def _is_json(text: str) -> bool:
    """Not all JSON is YAML: tabs, for one, are not."""
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _in_json(text: str) -> Iterator[_Keys]:
    """The json module shows an object's pairs, but not where they stand."""
    opened: list[_Keys] = []
    for token in _JSON_TOKEN.finditer(text):
        if token[0] == "{":
            opened.append([])
        elif token[0] == "}":
            yield opened.pop()
        elif token[2]:
            opened[-1].append((json.loads(token[1]), token.start()))


def _in_yaml(text: str) -> Iterator[_Keys]:
    """Merge keys are not yet applied to these nodes, so a key may override a merged one."""
    waiting, seen = [yaml.compose(text, yaml.SafeLoader)], set[yaml.Node]()
    while waiting:
        if (node := waiting.pop()) in seen:
            continue  # an alias
        seen.add(node)
        if isinstance(node, yaml.SequenceNode):
            waiting += node.value
        elif isinstance(node, yaml.MappingNode):
            waiting += [value for _, value in node.value]
            keys = (key for key, _ in node.value if isinstance(key, yaml.ScalarNode))
            yield [(_text(key), key.start_mark.index) for key in keys]


def _text(key: yaml.ScalarNode) -> str:
    """The config's keys all become text, so 1, 01 and "1" are one key."""
    return str(yaml.safe_load(key.value) if key.tag.endswith(":int") else key.value)
