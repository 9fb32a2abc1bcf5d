"""Drives trtexec through the protocol that its own tuner uses for its children."""

import os
import re
import signal
import subprocess
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import cast

from routetune.backends.base import Backend, Identity, Outcome, Setup, TrialSpec, Workload
from routetune.backends.triton import Delivered, Serving
from routetune.backends.trtexec import checking
from routetune.backends.trtexec.command import THRESHOLD, Command
from routetune.backends.trtexec.complaints import check_flags_are_known, log_from_here, reason_in
from routetune.backends.trtexec.plugins import found_by_loader
from routetune.backends.trtexec.result import Result, accuracy_of, is_time, timing_of
from routetune.backends.trtexec.sources import Sources
from routetune.backends.trtexec.targets import check_unread, targets_of
from routetune.errors import ConfigError, ExpressionError, KilledError, MachineError, RouteError
from routetune.files import digest, file_digest, read_json_if_whole, token
from routetune.gpus import installed_gpus, visible_gpus
from routetune.measure.records import TimingRecord
from routetune.measure.sampling import relative_noise
from routetune.processes import end_with_parent
from routetune.space.knobs import database, read_database

_NOISE_REPEATS = 4


class Trtexec(Backend):
    engine_file = "engine.plan"
    builds_vary = True  # TensorRT picks kernels by timing them

    @cached_property
    def _command(self) -> Command:
        return Command(self.settings.options.get("trtexec", ["trtexec"]))

    def prepare(self) -> Workload:
        self._check_settings()
        command = self._command
        command.check()
        sources, settings = Sources.of(command), self.settings
        own = filter(None, [settings.route_file, settings.knob_file, settings.policy])
        check_unread(targets_of(command), [*sources.files, *(Path(p).expanduser() for p in own)])
        digests = {path: file_digest(path) for path in dict.fromkeys(sources.data)}
        model, threshold = sources.model, command.threshold()
        # With several pairs trtexec reports only the last one's losses, which cannot be re-judged.
        rejudged = THRESHOLD if command.value("--refPair") is None else None
        return Workload(
            identity={
                "flags": command.identity(digests, ignoring=rejudged),
                "weights": [digests[path] for path in model.weights],
            },
            files=list(map(str, sources.files)),
            algorithm=command.algorithm,
            threshold=threshold,
            lossy=threshold is not None and not checking.gaps(command, model.outputs),
            operators=model.operators,
            details={
                "digests": [[str(path), digests[path]] for path in sources.data],
                "notes": checking.notes(command, model.outputs),
            },
            outputs=checking.outputs_to_check(command, model.outputs),
        )

    def set_up(self, kept: Path) -> Setup:
        return Setup(notes=self.workload.details["notes"])

    def _check_settings(self) -> None:
        settings, blank = self.settings, type(self.settings)()
        if "trtexec" not in settings.options:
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
        answer = self._ask("--helpBuildRoute")
        check_flags_are_known(answer)
        try:
            knobs = read_database(answer)
        except ExpressionError as error:
            if self.settings.knob_file is None:
                reason = reason_in(answer) or "\n".join(answer.splitlines()[-8:]).rstrip(".")
                raise MachineError(
                    f"{reason or 'No output'}. So trtexec --helpBuildRoute printed no knob "
                    "database. It needs valid flags, a working GPU and TensorRT 11.1 or later."
                ) from error
            knobs = database("unknown", [])
        environment = self.environment()
        device = environment.get("device") or self._selected_device(answer)
        versions = {
            "tensorrt": _found(r"\[TensorRT v(\d+\](?: \[b\d+)?)", answer).replace("] [", " "),
            "tuner": knobs.get("tuner_version", ""),
            "knobs": digest(knobs),
            "program": file_digest(program)[:16],
        }
        return Identity({"device": device} | environment | versions, knobs)

    def environment(self) -> dict[str, str]:
        """trtexec loads TensorRT as it starts, so the same binary may get another version."""
        folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
        paths = [*map(Path, filter(None, folders)), *Path("/usr/lib").glob("*-linux-gnu")]
        libraries = [file.name for path in paths for file in path.glob("libnvinfer.so.*.*")]
        found = {"libraries": " ".join(sorted(set(libraries)))}
        if plugins := self._plugins():
            found["plugins"] = plugins
        gpu = next(iter(visible_gpus(installed_gpus())), None)
        if gpu and gpu.name:
            return found | {"device": gpu.name, "driver": str(gpu.driver)}
        if gpu and gpu.id.startswith("MIG-"):  # its neighbours on the card may be of other sizes
            return found | {"device": self._selected_device("")}
        return found

    def _plugins(self) -> str:
        """Which file a name stands for depends on the node and its environment."""
        described = []
        for name, path in found_by_loader(self._command).items():
            if path is None:
                raise ConfigError(
                    f"The plugin {name} is neither in LD_LIBRARY_PATH nor anywhere else that the "
                    "loader looks, so a change to it would go unseen. Give its path."
                )
            described.append(f"{Path(name).name} {file_digest(path)[:16]}")
        return ", ".join(described)

    def _selected_device(self, answer: str) -> str:
        """For want of nvidia-smi. trtexec names its GPU only on its way to building or loading."""
        pattern, absent = r"Selected Device: (.+)", self.scratch / f"{token()}.plan"
        found = _found(pattern, answer) or _found(pattern, self._ask(f"--loadEngine={absent}"))
        return found or "unknown GPU"

    def _ask(self, flag: str) -> str:
        return subprocess.run(
            [*self._command.words, flag],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            preexec_fn=end_with_parent,
        ).stdout.decode(errors="replace")

    def build_ahead(self, spec: TrialSpec, kept: Path) -> Outcome:
        return self.trial(spec, kept)

    def trial(self, spec: TrialSpec, kept: Path) -> Outcome:
        engine = spec.folder / self.engine_file
        began = perf_counter()
        result = self._run(f"--setBuildRoute={spec.spelling}", f"--saveEngine={engine}")
        build_s = perf_counter() - began
        if not engine.is_file() or not engine.stat().st_size:
            raise RouteError("trtexec saved no engine")
        timing = timing_of(result["gpu_time_ms"])
        if spec.default is None:
            again = [t["mean_ms"] for t in self.retime([spec.folder] * _NOISE_REPEATS)]
            times = [timing["mean_ms"], *again]
            timing = timing_of(median(times)) | {"noise": relative_noise(times)}
        return Outcome(accuracy_of(result, self.workload), timing, build_s)

    def retime(self, engines: Sequence[Path]) -> list[TimingRecord]:
        runs = [self._run(f"--loadEngine={folder / self.engine_file}") for folder in engines]
        return [timing_of(result["gpu_time_ms"]) for result in runs]

    def for_triton(self, engine: Delivered) -> list[Serving]:
        from routetune.backends.trtexec.triton import serving_of_command  # onnx is slow to import

        return [serving_of_command(engine, self._command, self.workload.details["digests"])]

    def _run(self, *flags: str) -> Result:
        path = self.scratch / f"{token()}.json"
        words = [*self._command.words, *flags, f"--tuningResultFile={path}"]
        said = log_from_here()
        done = subprocess.run(words, stdin=subprocess.DEVNULL, preexec_fn=end_with_parent)
        status = done.returncode
        written, result = path.exists(), read_json_if_whole(path)
        path.unlink(missing_ok=True)
        # A wrapper script passes its child's signal on as 128 more than its number.
        if status < 0 or status - 128 in signal.valid_signals():
            raise KilledError(-status if status < 0 else status - 128)
        if result is None:
            left = "half a result" if written else "no result"
            raise _failure(f"trtexec exited with status {status} and wrote {left}", said())
        if status and not result.get("accuracy_failed"):
            raise _failure(f"trtexec exited with status {status}", said())
        if not is_time(result.get("gpu_time_ms")):
            raise RouteError(f"trtexec reported a time of {result.get('gpu_time_ms')}")
        return cast(Result, result)


def _found(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    return match[1].strip() if match else ""


def _failure(ending: str, output: str) -> RouteError:
    return RouteError(f"{reason} ({ending})" if (reason := reason_in(output)) else ending)
