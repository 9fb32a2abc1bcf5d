"""Finds a model's files, on disk or on the Hugging Face Hub."""

import re
from pathlib import Path, PurePosixPath

import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import ExternalDataInfo

from routetune.errors import ConfigError
from routetune.files import read_user_bytes
from routetune.model.graph import external_locations, external_weights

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
        read_user_bytes(weights, 0)
    _check_weights(model, files[0].parent)
    return model, files


def _check_weights(model: onnx.ModelProto, folder: Path) -> None:
    for tensor in external_weights(model):
        place = ExternalDataInfo(tensor)
        path, end = folder / place.location, (place.offset or 0) + (place.length or 0)
        if (size := path.stat().st_size) < end:
            raise ConfigError(
                f"{path} is cut off: it has {size:,} bytes, and the weight '{tensor.name}' "
                f"ends at {end:,}."
            )


def parse_model(path: Path) -> onnx.ModelProto:
    content = read_user_bytes(path)
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError as error:
        raise ConfigError(f"{path} is cut off, or is not an ONNX model.") from error
    if not model.graph.output:
        raise ConfigError(f"{path} is not an ONNX model with outputs.")
    if model.ir_version >= 3 and not model.opset_import:  # they are stored after the graph
        raise ConfigError(f"{path} is cut off: it names no operator set.")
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
