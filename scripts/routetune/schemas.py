"""Checks documents against the JSON Schemas in workflow/schemas."""

from functools import cache
from pathlib import Path
from typing import Any

from routetune.errors import nearest
from routetune.files import Json, read_json

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the workflow inside the package; a checkout has it two folders up.
FLOW = _PACKAGE / "_flow" if (_PACKAGE / "_flow").is_dir() else _PACKAGE.parents[1]


@cache
def schema(name: str) -> Json:
    return read_json(FLOW / "workflow" / "schemas" / f"{name}.schema.json")


def problem(rules: str | Json, document: object) -> str | None:
    """What is wrong with a document, or None where it fits. `rules` is a schema or its name."""
    # Imported here because most jobs validate nothing, and it would double their start-up time.
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    validator = Draft202012Validator(schema(rules) if isinstance(rules, str) else rules)
    error = best_match(validator.iter_errors(document))
    return None if error is None else _describe(error)


def _describe(error: Any) -> str:
    place = ".".join(str(part) for part in error.absolute_path)
    if error.validator == "additionalProperties":
        known = error.schema.get("properties", {})
        key = next(str(key) for key in error.instance if key not in known)
        return f"Unknown key '{place}{'.' if place else ''}{key}'. {nearest(key, known)}"
    if error.validator == "enum":
        values = [str(value) for value in error.validator_value]
        hint = nearest(str(error.instance), values)
        return f"{place} cannot be '{error.instance}'; it takes {', '.join(values)}. {hint}"
    message = error.message if len(error.message) < 300 else f"...{error.message[-200:]}"
    sentence = f"{place}: {message}." if place else f"{message}."
    example = error.validator == "type" and error.schema.get("examples")
    return f"{sentence} An example: {example[0]}" if example else sentence
