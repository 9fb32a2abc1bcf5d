import os
import stat
from concurrent.futures import ThreadPoolExecutor

from routetune.study.leases import Leases
from routetune.study.store import Store, holds


def built(folder, content):
    folder.mkdir()
    (folder / "engine").write_text(content)
    return folder


def test_of_many_writers_of_one_engine_the_first_stays_whole(tmp_path):
    store = Store(tmp_path / "store" / "study")

    def add(number):
        store.add_engine("route", built(tmp_path / str(number), str(number) * 999), {}, stale=None)
        return store.manifest("route")

    with ThreadPoolExecutor(16) as pool:
        seen = list(pool.map(add, range(64)))
    assert all(manifest == seen[0] for manifest in seen)
    assert holds(store.engine("route"), seen[0]["files"])
    assert [path.name for path in (store.folder / "engines").iterdir()] == ["route"]

    store.add_engine("route", built(tmp_path / "again", "new"), {}, stale=seen[0])
    assert (store.engine("route") / "engine").read_text() == "new"


def test_folders_are_as_open_as_the_store_itself(tmp_path):
    (root := tmp_path / "store").mkdir()
    root.chmod(0o775)
    store, before = Store(root / "study"), os.umask(0o077)
    try:
        store.trials.write("one", {})
        store.add_engine("route", built(tmp_path / "built", ""), {}, stale=None)
    finally:
        os.umask(before)
    assert all(path.stat().st_mode & stat.S_IRGRP for path in root.rglob("*"))
    assert all(path.stat().st_mode & stat.S_IWGRP for path in root.rglob("*") if path.is_dir())


def test_a_lease_is_seen_by_others_until_it_lapses(tmp_path, monkeypatch):
    store = Store(tmp_path / "study")
    ours, theirs = Leases(store, tmp_path / "ours"), Leases(store, tmp_path / "theirs")
    ours.renew(["a", "b"])
    assert (ours.of_others(), theirs.of_others()) == (set(), {"a", "b"})
    monkeypatch.setattr("routetune.study.leases._LIFETIME", 0)
    assert not theirs.of_others()
