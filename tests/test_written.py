import os
import shutil
from itertools import count
from pathlib import Path

import pytest

from routetune.errors import ConfigError
from routetune.written import Written

OLD = {"best/extra/a": "old a", "best/engine": "old engine", "best/manifest": "old manifest"}
NEW = {"best/b": "new b", "best/engine": "new engine", "best/manifest": "new manifest"}


def files_in(folder, reading=()):
    return Written(folder, lambda _: {}, reading)


def publish(folder, contents):
    drafts = {name: folder.with_name(text) for name, text in contents.items()}
    for name, draft in drafts.items():
        draft.write_text(contents[name])
    files = files_in(folder)
    files.replace(drafts, stale=files.names("best"))


def found(folder, pattern="best/**/*"):
    paths = filter(Path.is_file, folder.glob(pattern))
    return {str(path.relative_to(folder)): path.read_text() for path in paths}


def killed_at(step, work):
    """Whether `work` was ended, with no cleaning up, before that change to the file system."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, 9)
        return status == 9
    steps = count()

    def fatal(call):
        return lambda *args, **more: os._exit(9) if next(steps) == step else call(*args, **more)

    try:
        for name in ("rename", "replace", "unlink"):
            setattr(os, name, fatal(getattr(os, name)))
        work()
        os._exit(0)
    finally:
        os._exit(1)


@pytest.mark.parametrize("then", [OLD, NEW])
def test_a_kill_at_any_step_leaves_no_mixture_and_disowns_nothing(tmp_path, then):
    for step in count():
        publish(folder := tmp_path / str(step), OLD)
        (folder / "best/mine").write_text("mine")
        killed = killed_at(step, lambda folder=folder: publish(folder, NEW))
        left = found(folder, "best/**/[!.m]*") | found(folder, "best/manifest")
        assert left.items() <= OLD.items() or left.items() <= NEW.items()
        assert "best/manifest" not in left or left in (OLD, NEW)
        publish(folder, then)
        assert found(folder) == then | {"best/mine": "mine"}
        if not killed:
            break
    assert step > 10


@pytest.mark.parametrize("how", ["edited", "shorter", "link", "folder", "earlier"])
def test_a_file_that_was_changed_or_swapped_is_refused_and_nothing_is_touched(tmp_path, how):
    publish(folder := tmp_path / "study", NEW)
    publish(folder, OLD)
    (engine := folder / "best/engine").unlink()
    if how == "link":
        engine.symlink_to(tmp_path / "old engine")
    elif how == "folder":
        engine.mkdir()
    else:
        engine.write_text({"edited": "old engine!", "shorter": "odd", "earlier": "new engine"}[how])
    before = found(folder)
    with pytest.raises(ConfigError, match="best/engine was changed"):
        publish(folder, NEW | {"best/engine": "third engine"})
    assert found(folder) == before


def test_what_is_no_longer_written_stays_if_it_was_changed_or_is_being_read(tmp_path):
    publish(folder := tmp_path / "study", OLD)
    (folder / "best/extra/a").write_text("mine now")
    files = files_in(folder, reading={folder / "best/engine"})
    files.remove(files.names())
    assert found(folder) == {"best/extra/a": "mine now", "best/engine": "old engine"}
    with pytest.raises(ConfigError, match="best/engine is an input"):
        files.check(["best/engine"])


def test_a_document_is_ours_when_cut_off_or_copied_but_not_when_badly_edited(tmp_path):
    text = '{"format": 1, "a": [1.5e-3, null, "b, c}"], "d": {"e": true}}'
    files_in(tmp_path / "first").write("0.json", text)
    files = files_in(Path(shutil.copytree(tmp_path / "first", tmp_path / "copy")))
    for end in range(len(text) + 1):
        (files.folder / "0.json").write_text(text[:end])
        assert files.owns("0.json"), text[:end]
    for edited in (text.replace("null", "mine"), f"{text}\n// mine", "mine", "{}", '{"mine": '):
        (files.folder / "0.json").write_text(edited)
        assert not files.owns("0.json"), edited
