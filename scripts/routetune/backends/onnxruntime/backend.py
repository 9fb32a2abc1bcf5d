"""An engine here is the optimized ONNX file with its run-time options, and a portable model."""

import shutil
from dataclasses import replace
from pathlib import Path

import onnxruntime as ort

from routetune.backends.base import PORTABLE, Identity, Setup
from routetune.backends.in_process import Runner, Target
from routetune.backends.in_process.cpu import OnCpu, processor
from routetune.backends.onnxruntime import knobs, load
from routetune.backends.onnxruntime.load import Optimizers, Options
from routetune.backends.onnxruntime.log import logged
from routetune.backends.onnxruntime.runner import SessionRunner
from routetune.backends.triton import Delivered, Serving
from routetune.errors import RouteError
from routetune.files import digest, made_once, read_json, write_json
from routetune.model.cautions import IN_A_BODY
from routetune.model.interface import restore_interface
from routetune.model.structure import parse_quickly
from routetune.space.knobs import database

_FRAME, _TUNED_ON = "frame.onnx", "tuned_on.json"
_WORTH_LOWERING = 0.05  # of the multiplications


class OnnxRuntime(OnCpu):
    engine_file = "model.onnx"
    takes_seeds = True
    beside_engine = (
        *("load.py", "options.json", "tuned_on.json", "weights.bin", "[0-9]-*.so*"),
        *(f"{PORTABLE}/{name}.*" for name in ("model", "unsigned", "overflow", "optimizers")),
    )
    target = Target(
        kinds=("int8", "int8_smooth", "int8_rows", "int8_both", "int8_weights", "int4_weights"),
        dynamic=("MatMul", "Attention", "LSTM"),
        calibrated=("Conv",),
        runtime_plugins=True,
    )

    def identify(self) -> Identity:
        listed = knobs.all_knobs(self.settings.threads)
        return Identity(self.environment(), database(ort.__version__, listed))

    def environment(self) -> dict[str, str]:
        return super().environment() | {"onnxruntime": ort.__version__}

    def set_up(self, kept: Path) -> Setup:
        """Only `-int8` reaches the bodies of If and Loop, so it is swept where they matter."""
        setup = super().set_up(kept)
        if {"MatMul", "Softmax"} <= {*(self.workload.operators or ())}:
            fusions = replace(knobs.FUSIONS, swept=True)
            setup = replace(setup, knobs=[*setup.knobs, fusions.entry()], whole=[fusions.name])
        if self.workload.reach.get(IN_A_BODY, 0) < _WORTH_LOWERING:
            return setup
        swept = replace(knobs.INT8, swept=True).entry()
        note = "the knob -int8 lowers the products inside an If, a Loop or a Scan, all together."
        return replace(setup, knobs=[*setup.knobs, swept], notes=[*setup.notes, note])

    def build(self, route: dict[str, str], folder: Path) -> None:
        names = [f"{n}-{Path(p).name}" for n, p in enumerate(self.case.plugins)]
        options = knobs.run_time_options(route, self.settings.threads, names)
        for plugin, name in zip(self.case.plugins, names, strict=True):
            shutil.copyfile(plugin, folder / name)
        write_json(folder / "options.json", options, indent=2)
        shutil.copyfile(load.__file__, folder / "load.py")

        source = self._rewritten(route.get("-fusions", "off"), route.get("-int8", "off"))
        shared, optimizers = self._shared(source), knobs.optimizers(route)
        self._optimize(source, options, optimizers, folder)
        if self.settings.mode == "tuning" and not optimizers["off"]:  # a search may start here
            self.idle = _idle(source, _never_run(options, optimizers, folder))
        engine = parse_quickly(folder / self.engine_file, self.scratch)
        if restore_interface(engine, parse_quickly(shared / _FRAME, self.scratch)):
            (folder / self.engine_file).write_bytes(engine.SerializeToString())

        shutil.copytree(shared / PORTABLE, folder / PORTABLE, copy_function=_link)
        unsigned = (shared / PORTABLE / "unsigned.onnx").exists()
        portable = {**optimizers, "unsigned": "unsigned.onnx" if unsigned else "model.onnx"}
        write_json(folder / PORTABLE / "optimizers.json", portable, indent=2)
        machine = {"device": processor()} | load.machine(folder)
        write_json(folder / _TUNED_ON, machine, indent=2)

    def _optimize(
        self, source: Path, options: Options, optimizers: Optimizers, folder: Path
    ) -> None:
        building = _never_run(options, optimizers, folder)
        building.optimized_model_filepath = str(folder / self.engine_file)
        if len(self.case.model_files) > 1:
            key = "session.optimized_model_external_initializers_file_name"
            building.add_session_config_entry(key, "weights.bin")
        try:
            ort.InferenceSession(
                source, building, ["CPUExecutionProvider"], disabled_optimizers=optimizers["off"]
            )
        except Exception as error:  # its error classes share no base
            unknown = "is not a registered function/op" in str(error)
            hint = " List the library that has this operator under `plugins:`." if unknown else ""
            raise RouteError(f"ONNX Runtime cannot build the model: {error}{hint}") from error

    def open(self, folder: Path) -> Runner:
        portable = str(folder) == self.workload.delivered and self.substitution(folder)
        return SessionRunner(folder, self.scratch, load.load if portable else load.load_measured)

    def substitution(self, engine: Path) -> str | None:
        if not (engine / _TUNED_ON).exists():  # an earlier release's loader does not look
            return None
        reason = load.difference(read_json(engine / _TUNED_ON), load.machine(engine))
        return reason and f"{reason}, so load.py uses its portable model, which is what is checked."

    def for_triton(self, engine: Delivered) -> list[Serving]:
        from routetune.backends.onnxruntime.triton import servings  # onnx is slow to import

        return servings(engine, self.case)

    def _shared(self, source: Path) -> Path:
        """What all builds from one file have in common. A derived model's goes when that does."""

        def write(folder: Path) -> None:
            from routetune.backends.onnxruntime.portable import write_portable

            outside = len(self.case.model_files) > 1
            write_portable(source, outside, folder / PORTABLE, folder / _FRAME)

        derived = source.parent.parent == self.scratch.absolute()
        name = f"portable-{digest([str(source), self.case.digest])}"
        return made_once((source.parent if derived else self.scratch) / name, write)

    def _rewritten(self, fusions: str, int8: str) -> Path:
        """Made once a run, since it takes longer than the rest of a build."""
        source, outside = Path(self.case.model), len(self.case.model_files) > 1
        if fusions == int8 == "off":
            return source

        def write(folder: Path) -> None:
            from routetune.backends.onnxruntime.rewriting import write_rewritten

            write_rewritten(source, fusions, int8, outside, folder)

        name = f"rewritten-{digest([self.case.model, fusions, int8])}"
        return made_once(self.scratch / name, write) / "model.onnx"


def _never_run(options: Options, optimizers: Optimizers, folder: Path) -> ort.SessionOptions:
    """For a session that only optimizes the graph."""
    entries = {"session.disable_prepacking": "1"}
    chosen = load.session_options({**options, "entries": entries}, folder.absolute())
    load.set_optimizers(chosen, optimizers)
    return chosen


def _idle(source: Path, options: ort.SessionOptions) -> list[str]:
    """It follows a build that has worked, since a crash would lose the log that is being read."""
    with logged(options) as log:
        ort.InferenceSession(source, options, ["CPUExecutionProvider"])
    return knobs.idle_in("".join(log))


def _link(source: str, target: str) -> None:
    """A link costs a trial nothing, where a copy would write the whole model again."""
    try:
        Path(target).hardlink_to(source)
    except OSError:  # some file systems have none
        shutil.copyfile(source, target)
