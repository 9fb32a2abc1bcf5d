"""Which engines the other users of a store still want. No lock is needed to read or write this."""

import time
from collections.abc import Iterable
from pathlib import Path

from routetune.files import digest
from routetune.study.store import Store

_LIFETIME = 7 * 24 * 3600


class Leases:
    def __init__(self, store: Store, home: Path) -> None:
        self._table = store.leases
        self._own = digest([str(home.absolute().parents[1]), home.name])

    def renew(self, route_ids: Iterable[str]) -> None:
        self._table.write(self._own, {"at": time.time(), "engines": sorted(route_ids)})

    def of_others(self) -> set[str]:
        names = (name for name in self._table.names() if name != self._own)
        leases = filter(None, map(self._table.read, names))
        return {
            id for one in leases if time.time() - one["at"] < _LIFETIME for id in one["engines"]
        }
