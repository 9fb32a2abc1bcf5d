"""The routes of a search, in the order in which it proposed them."""

from dataclasses import dataclass, field

from routetune.files import Json
from routetune.space.route import Route


@dataclass(frozen=True)
class Entry:
    index: int
    route: Route
    round: int
    inherited: bool = False  # another search made it, so it is no part of this one's budget

    @classmethod
    def of(cls, row: Json) -> "Entry":
        return cls(row["index"], Route.of(row["route"]), row["round"], row["inherited"])

    def as_json(self) -> Json:
        return vars(self) | {"route": self.route.as_dict()}


@dataclass
class Ledger:
    entries: list[Entry] = field(default_factory=list)

    @classmethod
    def of(cls, document: Json | None) -> "Ledger":
        rows = document["entries"] if document else []
        return cls([Entry.of(row) for row in rows])

    def as_json(self) -> Json:
        return {"entries": [entry.as_json() for entry in self.entries]}

    @property
    def spent(self) -> int:
        return sum(not entry.inherited for entry in self.entries)

    @property
    def rounds(self) -> int:
        return max((entry.round for entry in self.entries), default=0)
