"""Which engines the other users of a store still want. No lock is needed to read or write this."""

import time
from collections.abc import Iterable
from pathlib import Path

from routetune.files import digest
from routetune.study.store import Store

_LIFETIME = 7 * 24 * 3600


class Claims:
    def __init__(self, store: Store, study: str) -> None:
        self._store, self._own = store, digest([str(Path.cwd()), study])

    def stake(self, route_ids: Iterable[str]) -> None:
        self._store.write("claims", self._own, {"at": time.time(), "engines": sorted(route_ids)})

    def of_others(self) -> set[str]:
        names = (name for name in self._store.names("claims") if name != self._own)
        claims = filter(None, (self._store.read("claims", name) for name in names))
        return {id for c in claims if time.time() - c["at"] < _LIFETIME for id in c["engines"]}
