"""trtexec's tuning cache: a header, then a line of JSON for each route in the order tried."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NotRequired, TypedDict, cast

from routetune.backends.base import Workload
from routetune.backends.trtexec.result import Result, accuracy_of, is_time, timing_of
from routetune.errors import ConfigError
from routetune.files import Json, read_user_text, write_text

_HEADER: dict[str, type] = {"argv": list, "tuning_expr": str}
_ROW = {"iter": int, "build_route": str, "crash": bool, "error_message": str}
_UNUSABLE = re.compile(r"[\0\ud800-\udfff]")  # JSON can spell these, but no command line can


class Row(TypedDict):
    iter: int
    build_route: str
    crash: bool
    error_message: str
    accuracy_loss: NotRequired[dict[str, float] | None]
    gpu_time: NotRequired[float | None]
    engine_path: NotRequired[str]


@dataclass
class Cache:
    header: Json
    rows: list[Row] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> "Cache":
        text = read_user_text(path)
        try:
            return cls.parse(text)
        except ConfigError as error:
            raise ConfigError(f"{path} is not a tuning cache of trtexec: {error}") from error

    @classmethod
    def parse(cls, text: str) -> "Cache":
        """A last row that was cut off as it was written is left out, and so is tried again."""
        lines = text.split("\n")
        header, rows = _object(lines[0], 1, _HEADER), []
        words = [*header["argv"], header["tuning_expr"]]
        if not all(isinstance(word, str) and not _UNUSABLE.search(word) for word in words):
            raise ConfigError("line 1 does not hold a command line.")
        for number, line in enumerate(lines[1:], start=2):
            try:
                rows += [_row(line, number)] if line.strip() else []
            except ConfigError:
                if number < len(lines):
                    raise
        return cls(header, rows)

    def write(self, path: Path) -> None:
        lines = (
            json.dumps(line, separators=(",", ":"), ensure_ascii=False)
            for line in (self.header, *self.rows)
        )
        # A path need not be UTF-8, but JSON must be.
        write_text(path, "\n".join([*lines, ""]).encode(errors="replace").decode())


def record_of(row: Row, workload: Workload) -> Json:
    """A row as the store keeps a trial, less what names its route."""
    time_ms, losses, error = row.get("gpu_time"), row.get("accuracy_loss"), row["error_message"]
    # Losses beside an error show that the engine ran, and failed the accuracy check.
    if row["crash"] or not is_time(time_ms) or (error and not losses):
        reason = error.strip().encode(errors="replace").decode() or "no time was reported"
        return {"status": "failed", "reason": f"in trtexec's cache: {reason}"}
    result = Result(accuracy_loss=losses, accuracy_failed=bool(error))
    return {
        "status": "measured",
        "accuracy": accuracy_of(result, workload),
        "timing": timing_of(time_ms),
        "engine_bytes": 0,
        "memory_bytes": None,
    }


def _row(line: str, number: int) -> Row:
    row = _object(line, number, _ROW)
    if not isinstance(row.get("accuracy_loss"), dict | None):
        raise ConfigError(f"line {number} has no valid accuracy_loss.")
    return cast(Row, row)


def _object(line: str, number: int, kinds: dict[str, type]) -> Json:
    try:
        content = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"line {number} is cut off, or is not JSON.") from error
    for key, kind in kinds.items():
        if not isinstance(content, dict) or not isinstance(content.get(key), kind):
            raise ConfigError(f"line {number} has no valid {key}.")
    return dict(content)
