"""An engine here is a graph in OpenVINO's own format, with the properties that compile it."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import openvino as ov

from routetune.backends.base import Identity, Workload
from routetune.backends.in_process import Runner, Target
from routetune.backends.in_process.cpu import OnCpu
from routetune.backends.openvino import knobs, load
from routetune.backends.openvino.runner import RequestRunner, reason
from routetune.backends.triton import Delivered, Serving
from routetune.errors import ConfigError, RouteError
from routetune.files import write_json
from routetune.model.tensors import save_user_file
from routetune.space.knobs import database


class OpenVino(OnCpu):
    engine_file = load.ENGINE
    beside_engine = ("model.bin", "load.py", "options.json", "tuned_on.json", "defaults.npz")
    target = Target(
        kinds=("int8", "int8_smooth", "int8_weights", "int4_weights"),
        calibrated=("MatMul", "Conv", "ConvTranspose"),
        inputs_only=True,
        on_cpu=True,
    )

    def prepare(self) -> Workload:
        if self.settings.plugins:
            raise ConfigError("plugins: the openvino back end loads no libraries of operators.")
        return super().prepare()

    def environment(self) -> dict[str, str]:
        return super().environment() | {"openvino": ov.__version__}

    def identify(self) -> Identity:
        capabilities = ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        listed = knobs.all_knobs(self.settings.threads, capabilities, not load.sums_overflow())
        return Identity(self.environment(), database(ov.__version__, listed))

    def build(self, route: dict[str, str], folder: Path) -> None:
        from routetune.backends.in_process.inputs import Inputs  # onnx is slow to import

        inputs = Inputs(self.case, self.scratch, "OpenVINO", _parses)
        with TemporaryDirectory(dir=self.scratch) as temporary:
            try:
                model = ov.Core().read_model(inputs.model_in(Path(temporary)))
            except Exception as error:  # its front end's error classes share no base
                raise ConfigError(f"OpenVINO cannot read the model: {reason(error)}") from error
            if route.get(knobs.STATIC) == "on":
                self._bound(model)
            ov.save_model(model, folder / load.ENGINE, compress_to_fp16=False)
        write_json(
            folder / "options.json", knobs.properties(route, self.settings.threads), indent=2
        )
        quantized = any(
            node.get_type_name() == "FakeQuantize" or node.get_output_element_type(0).bitwidth == 8
            for node in model.get_ops()
            if node.get_type_name() in ("FakeQuantize", "Convert")
        )
        wide = {"needs_wide_sums": quantized and not load.sums_overflow()}
        write_json(folder / "tuned_on.json", self.environment() | wide, indent=2)
        shutil.copyfile(load.__file__, folder / "load.py")
        if inputs.defaults:
            save_user_file(folder / "defaults.npz", inputs.defaults)

    def open(self, folder: Path) -> Runner:
        return RequestRunner(folder, self.case)

    def for_triton(self, engine: Delivered) -> list[Serving]:
        from routetune.backends.openvino.triton import servings  # onnx is slow to import

        return servings(engine, self.case)

    def _bound(self, model: Any) -> None:
        names = {name for port in model.inputs for name in port.get_names()}
        shapes = {
            name: ov.PartialShape(list(map(ov.Dimension, bounds["min"], bounds["max"])))
            for name, bounds in self.case.profiles.items()
            if name in names
        }
        try:
            model.reshape(shapes)
        except RuntimeError as error:
            raise RouteError(f"The shapes cannot be fixed: {reason(error)}") from error


def _parses(path: Path) -> bool:
    try:
        ov.Core().read_model(path)
    except Exception:
        return False
    return True
