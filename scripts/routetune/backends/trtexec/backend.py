"""Drives trtexec through the protocol that its own tuner uses for its children."""

import os
import re
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from statistics import median
from time import perf_counter

from routetune.backends.base import Backend, Identity, Order, Outcome, Workload
from routetune.backends.trtexec.command import Command
from routetune.backends.trtexec.result import accuracy_of, is_time, timing_of
from routetune.errors import ConfigError, ExpressionError, KilledError, MachineError, RouteError
from routetune.files import Json, digest, file_digest, read_json_if_whole, token
from routetune.gpus import installed_gpus, visible_gpus
from routetune.measure.summary import relative_noise
from routetune.space.knobs import database, read_database

_NOISE_REPEATS = 4
_THRESHOLD = "--accuracyThreshold"


class Trtexec(Backend):
    engine_file = "engine.plan"

    @cached_property
    def _command(self) -> Command:
        return Command(self.settings.trtexec)

    def prepare(self) -> Workload:
        self._check_settings()
        command = self._command
        command.check()
        operators, weights = _read_model(command.value("--onnx"))
        try:
            given = command.value(_THRESHOLD)
            threshold = None if given is None else float(given)
        except ValueError as error:
            raise ConfigError(f"trtexec's {_THRESHOLD} takes a number, not '{given}'.") from error
        # With several pairs trtexec reports only the last one's losses, which cannot be re-judged.
        rejudged = _THRESHOLD if command.value("--refPair") is None else None
        program = command.program()
        return Workload(
            identity={
                "flags": command.identity(ignoring=rejudged),
                "weights": [file_digest(path) for path in weights],
            },
            files=[*command.files(), *map(str, weights), *([str(program)] if program else [])],
            algorithm=command.value("--accuracyAlgorithm") or "l0",
            threshold=threshold,
            lossy=threshold is not None and command.value("--loadInputs") is not None,
            operators=operators,
        )

    def _check_settings(self) -> None:
        settings, blank = self.settings, type(self.settings)()
        if not settings.trtexec:
            raise ConfigError("backend: trtexec needs `trtexec: [trtexec, --onnx=model.onnx]`.")
        keys = ("model", "shapes", "inputs", "values", "references", "plugins", "accuracy")
        for key in (*keys, "objective", "timing"):
            if getattr(settings, key) != getattr(blank, key):
                raise ConfigError(f"With trtexec, its own flags stand in for `{key}`. Remove it.")
        if settings.limits.memory_mb is not None:
            raise ConfigError("trtexec does not report memory. Remove limits.memory_mb.")

    def identify(self) -> Identity:
        program = self._command.program()
        if program is None:
            raise ConfigError(f"trtexec: '{self._command.words[0]}' is not a program on the PATH.")
        answer = subprocess.run(
            [*self._command.words, "--helpBuildRoute"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ).stdout.decode(errors="replace")
        try:
            knobs = read_database(answer)
        except ExpressionError as error:
            if self.settings.knob_file is None:
                ending = "\n".join(answer.splitlines()[-8:])
                raise MachineError(
                    "trtexec --helpBuildRoute printed no knob database. It needs a working GPU "
                    f"and TensorRT 11.1 or later. Its output ends:\n{ending}"
                ) from error
            knobs = database("unknown", [])
        environment = {"device": _found(r"Selected Device: (.+)", answer) or "unknown GPU"}
        environment |= self.environment() | {
            "tensorrt": _found(r"\[TensorRT v(\d+\](?: \[b\d+)?)", answer).replace("] [", " "),
            "tuner": knobs.get("tuner_version", ""),
            "knobs": digest(knobs),
            "program": file_digest(program)[:16],
        }
        return Identity(environment, knobs)

    def environment(self) -> dict[str, str]:
        """trtexec loads TensorRT as it starts, so the same binary may get another version."""
        folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
        paths = [*map(Path, filter(None, folders)), *Path("/usr/lib").glob("*-linux-gnu")]
        libraries = [file.name for path in paths for file in path.glob("libnvinfer.so.*.*")]
        found = {"libraries": " ".join(sorted(set(libraries)))}
        gpu = next(iter(visible_gpus(installed_gpus())), None)
        return found | ({"device": gpu.name, "driver": str(gpu.driver)} if gpu and gpu.name else {})

    def trial(self, order: Order, kept: Path) -> Outcome:
        engine = order.folder / self.engine_file
        began = perf_counter()
        result = self._run(f"--setBuildRoute={order.spelling}", f"--saveEngine={engine}")
        build_s = perf_counter() - began
        if not engine.is_file() or not engine.stat().st_size:
            raise RouteError("trtexec saved no engine")
        timing = timing_of(result["gpu_time_ms"])
        if order.default is None:
            again = [t["mean_ms"] for t in self.retime([order.folder] * _NOISE_REPEATS)]
            times = [timing["mean_ms"], *again]
            timing = timing_of(median(times)) | {"noise": relative_noise(times)}
        return Outcome(accuracy_of(result, self.workload), timing, build_s)

    def retime(self, engines: Sequence[Path]) -> list[Json]:
        runs = [self._run(f"--loadEngine={folder / self.engine_file}") for folder in engines]
        return [timing_of(result["gpu_time_ms"]) for result in runs]

    def _run(self, *flags: str) -> Json:
        path = self.scratch / f"{token()}.json"
        words = [*self._command.words, *flags, f"--tuningResultFile={path}"]
        status = subprocess.run(words, stdin=subprocess.DEVNULL).returncode
        written, result = path.exists(), read_json_if_whole(path)
        path.unlink(missing_ok=True)
        # A wrapper script passes its child's signal on as 128 more than its number.
        if status < 0 or status - 128 in signal.valid_signals():
            raise KilledError(-status if status < 0 else status - 128)
        if result is None:
            left = "half a result" if written else "no result"
            raise RouteError(f"trtexec exited with status {status} and wrote {left}")
        if status and not result.get("accuracy_failed"):
            raise RouteError(f"trtexec exited with status {status}")
        if not is_time(result.get("gpu_time_ms")):
            raise RouteError(f"trtexec reported a time of {result.get('gpu_time_ms')}")
        return result


def _found(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    return match[1].strip() if match else ""


def _read_model(path: str | None) -> tuple[list[str] | None, list[Path]]:
    """A model's operators and external weights. Whether it is sound is for trtexec to say."""
    from routetune.model.graph import external_locations, nodes_of  # onnx is slow to import
    from routetune.model.source import parse_model

    if path is not None:
        with suppress(ConfigError):
            model = parse_model(Path(path))
            weights = [Path(path).parent / location for location in external_locations(model)]
            operators = sorted({node.op_type for node in nodes_of(model)})
            return operators, [file for file in weights if file.is_file()]
    return None, []
