"""The real models that the workflow is timed on, as configs."""

from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from matplotlib import cbook, image
from sklearn.datasets import load_sample_images
from tokenizers import Tokenizer

from benchmarks import networks
from tests import models
from tests.project import ROOT

ACCURACY = {"algorithm": "cos", "threshold": 0.02}
MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"


def minilm(_folder: Path) -> dict:
    inputs = sorted(map(str, (ROOT / "config/samples").glob("*.npz")))
    return {"model": MINILM, "inputs": inputs, "accuracy": ACCURACY}


def distilbert(folder: Path) -> dict:
    """It has MiniLM's vocabulary, and so takes the same sentences."""
    inputs = save_samples(
        folder, (without_types(dict(np.load(p))) for p in minilm(folder)["inputs"])
    )
    model = models.save(networks.distilbert(), folder / "distilbert.onnx")
    return {"model": model, "inputs": inputs, "accuracy": ACCURACY}


def resnet18(folder: Path) -> dict:
    inputs = save_samples(folder, crops(8, seed=0))
    model = models.save(networks.resnet18(), folder / "resnet18.onnx")
    return {"model": model, "inputs": inputs, "accuracy": ACCURACY}


def crops(count: int, seed: int) -> Iterator[dict]:
    """From the three photographs that come with matplotlib and scikit-learn."""
    photos = [image.imread(cbook.get_sample_data("grace_hopper.jpg")), *load_sample_images().images]
    rng = np.random.default_rng(seed)
    for photo in islice(cycle(photos), count):
        top, left = (rng.integers(size - 224) for size in photo.shape[:2])
        crop = photo[top : top + 224, left : left + 224] / 255
        crop = (crop - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        yield {"x": crop.transpose(2, 0, 1)[None].astype(np.float32)}


def unseen_sentences() -> Iterator[dict]:
    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.enable_truncation(64)
    tokenizer.enable_padding(length=64)
    for sentence in Path(__file__).with_name("unseen_sentences.txt").read_text().splitlines():
        ids = np.array([tokenizer.encode(sentence).ids])
        yield {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}


def without_types(sample: dict) -> dict:
    return {name: array for name, array in sample.items() if name != "token_type_ids"}


def save_samples(folder: Path, samples: Iterable[dict]) -> list[str]:
    paths = []
    for number, sample in enumerate(samples):
        paths.append(str(folder / f"sample{number}.npz"))
        np.savez(paths[-1], **sample)
    return paths
