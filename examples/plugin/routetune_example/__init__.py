"""Declares the dense back end. Parsing the Snakefile imports this, so it leaves numpy alone."""

from pathlib import Path

from routetune.plugin import BackendPlugin

_KEYS = {
    "weights": {"type": "string"},
    "rows": {"type": "integer", "minimum": 1, "default": 64},
}


class DensePlugin(BackendPlugin):
    implementation = "routetune_example.backend:Dense"
    libraries = ("numpy",)
    keys = _KEYS
    file_keys = ("weights",)
    model_key = "weights"
    snippet = "import numpy\n\nlayer = numpy.load($engine)"
    note = "It holds the weights, and the block size that won."

    @classmethod
    def offer(cls, config: dict, gpus: int | None) -> tuple[int, str]:
        return 0, "since the config has weights"

    @classmethod
    def example(cls, folder: Path) -> dict:
        import numpy

        numpy.save(folder / "weights.npy", numpy.ones((8, 4), numpy.float32))
        return {"weights": str(folder / "weights.npy")}
