"""All that the cuda and opencl back ends share: a kernel, its launch sizes and its trial."""

from pathlib import Path
from typing import ClassVar

from routetune.backends.plugin import BackendPlugin, Model
from routetune.files import Json, read_json

# A kernel takes microseconds to milliseconds, and its sizes come by the thousand.
_TIMING = {"warmup_seconds": 0.01, "min_samples": 4, "min_seconds": 0.01, "max_seconds": 0.04}
_BUDGET = {"seconds_per_build": 60}
_LOADING = """\
import json
from pathlib import Path

(launch,) = json.loads(Path($engine).read_bytes())["launches"]
print(launch["global_size"], launch["local_size"], launch["defines"])"""


class KernelPlugin(BackendPlugin):
    suffix: ClassVar[str]  # of its source files
    example_source: ClassVar[str]  # a kernel add_one(x, n), for one block of n threads
    keys = read_json(Path(__file__).with_name("schema.json"))
    file_keys, model_key = ("kernel",), "kernel"
    snippet = _LOADING
    note = "The source that was measured is beside it. A local size of None is the driver's."

    @classmethod
    def with_defaults(cls, config: Json) -> Json:
        timing, budget = config.get("timing", {}), _BUDGET | config.get("budget", {})
        # The other keys of timing depend on each other, so the user sets them or we do.
        if set(timing) <= {"mode"} and config.get("objective") != "p99":
            timing = _TIMING | timing
        return super().with_defaults(config) | {"timing": timing, "budget": budget}

    @classmethod
    def model(cls, config: Json) -> Model:
        return Model(config["kernel"]["source"], config["kernel"]["entry"], is_onnx=False)

    @classmethod
    def offer(cls, config: Json, gpus: int | None) -> tuple[int, str] | None:
        fits = Path(config["kernel"]["source"]).suffix == cls.suffix
        return (0, f"since the kernel's source is a {cls.suffix} file") if fits else None

    @classmethod
    def example(cls, folder: Path) -> Json:
        (source := folder / f"add_one{cls.suffix}").write_text(cls.example_source)
        x = {"name": "x", "type": "float32", "shape": [32], "output": True}
        arguments = [x, {"name": "n", "type": "int32", "value": 32}]
        kernel = {"source": str(source), "entry": "add_one", "arguments": arguments}
        return {"kernel": kernel | {"global_size": [32], "local_size": [32]}}
