"""Finds a model's files, on disk or on the Hugging Face Hub."""

import re
from pathlib import Path, PurePosixPath

import onnx
from google.protobuf.message import DecodeError

from routetune.errors import ConfigError
from routetune.model.graph import external_locations

_HUB = re.compile(r"hf://(?P<repo>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?/(?P<path>.+)")


def read_model(name: str) -> tuple[onnx.ModelProto, list[Path]]:
    """The model without its external weights, and its files with the model's own first."""
    path = _download(name) if name.startswith("hf://") else Path(name).expanduser()
    model = parse_model(path)
    locations = external_locations(model)
    if name.startswith("hf://") and locations:
        path = _download(name, locations)
    files = [path.absolute(), *(path.absolute().parent / location for location in locations)]
    for weights in files[1:]:
        if not weights.is_file():
            raise ConfigError(f"{name} keeps weights in {weights}, which is missing.")
    return model, files


def parse_model(path: Path) -> onnx.ModelProto:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"Cannot read the model {path}: {error.strerror}.") from error
    if content.startswith(b"version https://git-lfs"):
        raise ConfigError(f"{path} is a Git LFS pointer, not a model. Run `git lfs pull`.")
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError as error:
        raise ConfigError(f"{path} is cut off, or is not an ONNX model.") from error
    if not model.graph.output:
        raise ConfigError(f"{path} is not an ONNX model with outputs.")
    return model


def _download(name: str, weights: list[str] | None = None) -> Path:
    from huggingface_hub import cached_assets_path, hf_hub_download

    address = _HUB.fullmatch(name)
    if address is None:
        raise ConfigError(f"{name} is not of the form hf://OWNER/REPO/PATH.")
    repo, revision, path = address.group("repo", "revision", "path")
    try:
        # The Hub's cache holds links, which onnx refuses to follow to external weights.
        folder = cached_assets_path("routetune", repo, revision or "main") if weights else None
        for location in weights or []:
            beside = str(PurePosixPath(path).parent / location)
            hf_hub_download(repo, beside, revision=revision, local_dir=folder)
        return Path(hf_hub_download(repo, path, revision=revision, local_dir=folder))
    except Exception as error:  # the client passes on its HTTP library's errors as well
        raise ConfigError(f"Cannot download {name}: {error}") from error
