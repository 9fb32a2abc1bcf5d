"""The user's own trtexec binary."""

import shlex
from pathlib import Path

from routetune.backends import tensorrt
from routetune.backends.plugin import BackendPlugin, Model
from routetune.errors import ConfigError
from routetune.files import Json
from routetune.report.records import Snippet

_KEYS = {"trtexec": {"type": "array", "minItems": 1, "items": {"type": "string"}}}


class Plugin(BackendPlugin):
    implementation = "routetune.backends.trtexec.backend:Trtexec"
    needs_gpu = lists_all_knobs = True
    keys, file_keys, model_key = _KEYS, ("trtexec",), "trtexec"
    programs = (("trtexec", "--help"),)
    remedy = (
        "Put the trtexec of TensorRT 11.1 or later on the PATH. It comes with NVIDIA's packages "
        "and containers, often in /usr/src/tensorrt/bin, but not with pip's."
    )
    memory_mb = tensorrt.Plugin.memory_mb

    @classmethod
    def normalized(cls, config: Json) -> Json:
        if not isinstance(config.get("trtexec"), str):
            return config
        try:
            return config | {"trtexec": shlex.split(config["trtexec"])}
        except ValueError as error:
            raise ConfigError(f"trtexec: {error}.") from error

    @classmethod
    def model(cls, config: Json) -> Model:
        flags = (word for word in config["trtexec"] if word.startswith("--onnx="))
        return Model(next(flags, "").partition("=")[2])

    @classmethod
    def offer(cls, config: Json, gpus: int | None) -> tuple[int, str]:
        return 0, "since the config has a trtexec command"

    @classmethod
    def example(cls, folder: Path) -> Json:
        from routetune.backends.example import write_model

        return {"trtexec": ["trtexec", f"--onnx={write_model(folder)}", "--duration=0"]}

    @classmethod
    def loading(cls, engine: Path) -> Snippet:
        code = shlex.join(["trtexec", f"--loadEngine={engine}"])
        return Snippet(code=code, note="Add your plugin flags.")
