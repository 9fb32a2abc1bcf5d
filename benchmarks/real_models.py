"""The real models that the workflow is measured on: as configs, and with streams of samples."""

import ast
import random
import re
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from hashlib import sha256
from itertools import islice
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from huggingface_hub import hf_hub_download
from matplotlib import cbook, image
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_images
from tokenizers import Tokenizer

from benchmarks import networks
from tests import models
from tests.project import ROOT

ACCURACY = {"algorithm": "cos", "threshold": 0.02}
MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
EXAMPLE_SAMPLES = ROOT / "config/samples/tokenized"


def minilm(_folder: Path) -> dict:
    return {"model": MINILM, "inputs": [str(EXAMPLE_SAMPLES)], "accuracy": ACCURACY}


def distilbert(folder: Path) -> dict:
    """It has MiniLM's vocabulary, and so takes the same sentences."""
    paths = sorted(EXAMPLE_SAMPLES.glob("*.npz"), key=lambda path: int(path.stem))
    inputs = save_samples(folder, (without_types(dict(np.load(path))) for path in paths))
    return {"model": SOURCES["distilbert"].model(folder), "inputs": inputs, "accuracy": ACCURACY}


def resnet18(folder: Path) -> dict:
    inputs = save_samples(folder, crops(8, seed=0))
    return {"model": SOURCES["resnet18"].model(folder), "inputs": inputs, "accuracy": ACCURACY}


def crops(count: int, seed: int) -> Iterator[dict]:
    """From the three photographs that come with matplotlib and scikit-learn."""
    photos = [image.imread(cbook.get_sample_data("grace_hopper.jpg")), *load_sample_images().images]
    rng = np.random.default_rng(seed)

    def draws():
        while True:
            photo = Image.fromarray(photos[rng.integers(len(photos))])
            side = int(rng.uniform(0.3, 1) * min(photo.size))
            left, top = (int(rng.integers(size - side + 1)) for size in photo.size)
            crop = photo.crop((left, top, left + side, top + side))
            crop = crop.resize((224, 224), Image.Resampling.BILINEAR)
            crop = np.asarray(ImageOps.mirror(crop) if rng.integers(2) else crop) / 255
            crop = (crop - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
            yield {"x": crop.transpose(2, 0, 1)[None].astype(np.float32, order="C")}

    return islice(_distinct(draws()), count)


def sentences(count: int | None = None, seed: int = 0) -> list[str]:
    """English from Python's own documentation, so it varies a little with Python's version."""
    return _shuffled(_corpus(), seed)[:count]


@cache
def _corpus() -> list[str]:
    found = set()
    for text in (*topics.values(), *_docstrings()):
        for paragraph in re.split(r"\n\s*\n", text):
            found.update(re.split(r"(?<=[.?!]) (?=[A-Z])", " ".join(paragraph.split())))
    # Leaves out code, tables and headings.
    prose = re.compile(r"""[A-Z](?!.*--)[A-Za-z0-9 ,;:'"()/.-]+[.?!]""")
    return sorted(text for text in found if prose.fullmatch(text) and len(text.split()) >= 4)


def _docstrings() -> Iterator[str]:
    """Read from the source, since importing some modules has side effects."""
    documented = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
    for path in Path(sysconfig.get_path("stdlib")).glob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, documented):
                yield ast.get_docstring(node) or ""


def tokenized(repository: str, tokens: int, pad_id: int) -> list[dict]:
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.enable_truncation(tokens)
    tokenizer.enable_padding(length=tokens, pad_id=pad_id)
    samples = (
        {
            "input_ids": np.array([encoded.ids], np.int64),
            "attention_mask": np.array([encoded.attention_mask], np.int64),
        }
        for encoded in map(tokenizer.encode, _corpus())
    )
    # Case and truncation can make sentences equal. Dropping those after the shuffle would
    # leave them likelier to come early.
    return _shuffled(list(_distinct(samples)), seed=0)


def _bert_samples() -> Iterator[dict]:
    """MiniLM and both DistilBERTs have one vocabulary."""
    return iter(tokenized("Xenova/all-MiniLM-L6-v2", tokens=64, pad_id=0))


def _minilm_samples() -> Iterator[dict]:
    return (sample | {"token_type_ids": 0 * sample["input_ids"]} for sample in _bert_samples())


def _gpt2_samples() -> Iterator[dict]:
    """GPT-2 has no padding token, and is padded with its end-of-text token by custom."""
    return iter(tokenized("distilbert/distilgpt2", tokens=32, pad_id=50256))


def _shuffled(items: list, seed: int) -> list:
    return random.Random(seed).sample(items, len(items))


def _distinct(samples: Iterable[dict]) -> Iterator[dict]:
    seen = set()
    for sample in samples:
        digest = sha256(b"".join(array.tobytes() for array in sample.values())).digest()
        if digest not in seen:
            seen.add(digest)
            yield sample


def without_types(sample: dict) -> dict:
    return {name: array for name, array in sample.items() if name != "token_type_ids"}


def save_samples(folder: Path, samples: Iterable[dict]) -> list[str]:
    paths = []
    for number, sample in enumerate(samples):
        paths.append(str(folder / f"sample{number}.npz"))
        np.savez(paths[-1], **sample)
    return paths


@dataclass(frozen=True)
class Source:
    """A model and a fixed stream of distinct samples. Any prefix is distributed like the rest."""

    model: Callable[[Path], str]
    samples: Callable[[], Iterator[dict]]


def _saved(network: Callable, folder: Path) -> str:
    return models.save(network(), folder / f"{network.__name__}.onnx")


SOURCES = {
    "minilm": Source(lambda _folder: MINILM, _minilm_samples),
    "sst2": Source(partial(_saved, networks.sst2), _bert_samples),
    "resnet18": Source(partial(_saved, networks.resnet18), partial(crops, 3000, seed=0)),
    "dinov2": Source(partial(_saved, networks.dinov2), partial(crops, 3000, seed=0)),
    "distilgpt2": Source(partial(_saved, networks.distilgpt2), _gpt2_samples),
    "distilbert": Source(partial(_saved, networks.distilbert), _bert_samples),
}
