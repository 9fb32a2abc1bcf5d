"""Which caches `--continue` believes, and which files the drop-in command may write."""

import os
import time
from pathlib import Path

import pytest

from routetune.backends.base import Workload
from routetune.backends.trtexec.cache import Cache
from routetune.backends.trtexec.origin import ORIGIN, OUR_ROWS, check_origin, origin_of
from routetune.errors import ConfigError
from tests import models
from tests.project import REFERENCES

ROUTES = "'--tuneBuildRoutes=-a=[off|on]'"


@pytest.mark.thorough
def test_our_cache_goes_by_content(shell):
    models.save(models.mlp(), shell.folder / "model.onnx", external=True)
    shell(f"routetune trtexec --onnx=model.onnx {ROUTES}")
    weights = shell.folder / "weights.bin"
    content = weights.read_bytes()
    shell.new_builds()

    weights.write_bytes(content[::-1])
    os.utime(weights, (0, 0))
    (shell.folder / "best_config.json").touch()
    assert "weights.bin is not the file" in shell("routetune trtexec --continue", status=1)

    weights.write_bytes(content)
    shell("routetune trtexec --continue")
    assert shell.new_builds() == []


def workload_of(name, digest="1"):
    return Workload({}, [], "l0", None, details={"digests": [[name, digest]]})


def tick():
    """File times come from a coarse clock."""
    time.sleep(0.03)


@pytest.mark.parametrize(
    "swaps",
    [
        [("b/model", "a/model")],
        [("a", "gone"), ("b", "a")],
        [("other", "inner")],
    ],
    ids=["file", "folder", "link"],
)
def test_trtexecs_cache_is_refused_after_a_swap_for_an_older_file(tmp_path, monkeypatch, swaps):
    monkeypatch.chdir(tmp_path)
    for folder in map(Path, "ab"):
        folder.mkdir()
        (folder / "model").write_text(folder.name)
        os.utime(folder / "model", (0, 0))
    for link, target in (("link", "inner"), ("inner", "a/model"), ("other", "b/model")):
        Path(link).symlink_to(target)
    tick()
    (path := Path("cache")).touch()
    tick()
    Path("a/unrelated").touch()
    arguments = Cache({}, [{}]), path, workload_of("link"), {}
    check_origin(*arguments)
    for old, new in swaps:
        Path(old).replace(new)
    with pytest.raises(ConfigError, match="put in its place"):
        check_origin(*arguments)


def test_digests_answer_only_for_our_rows_and_our_device(tmp_path):
    (path := tmp_path / "cache").touch()
    os.utime(path, (0, 0))
    (model := tmp_path / "model").touch()
    workload = workload_of(str(model))
    now = origin_of(workload, {"device": "Big"})
    header = {ORIGIN: now, OUR_ROWS: 1}
    check_origin(Cache(header, [{}]), path, workload, now)
    for cache, origin, cause in (
        (Cache(header, [{}, {}]), now, "is newer"),
        (Cache(header, [{}]), now | {"device": "Small"}, "has device 'Big'"),
        (Cache({ORIGIN: 7}, [{}]), now, "no valid"),
    ):
        with pytest.raises(ConfigError, match=cause):
            check_origin(cache, path, workload, origin)


@pytest.mark.parametrize(
    "flags",
    [
        "--saveEngine=weights.bin",
        "--saveEngine=bin/trtexec",
        "--saveEngine=bin/libmine.so --staticPlugins=libmine.so",
        "--saveEngine=e.iter1",
        "--saveEngine=e --saveAllEngines",
        "--tuningCacheFile=weights.bin",
        "--exportOutput=y.bin",
    ],
)
def test_nothing_that_is_read_is_overwritten(shell, refusal, monkeypatch, flags):
    models.save(models.mlp(), shell.folder / "model.onnx", external=True)
    (shell.folder / "e.iter1").symlink_to("weights.bin")
    (shell.folder / "bin/libmine.so").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", "bin")
    line = f"routetune trtexec --onnx=model.onnx {' '.join(REFERENCES)} {ROUTES} {flags}"
    assert "a file that the study reads" in refusal(line)
