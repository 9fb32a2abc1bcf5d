"""One line of the doctor's report."""

import textwrap
from dataclasses import dataclass, replace
from enum import StrEnum


class Status(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"  # it is optional, and is absent or busy
    FAILED = "FAILED"


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Status
    text: str
    fix: str = ""

    def insisted(self) -> "Finding":
        return replace(self, status=Status.FAILED) if self.status is Status.SKIPPED else self

    def __str__(self) -> str:
        """No line is wrapped, so that a command in it can be copied."""
        start = f"{self.status:<8} {self.subject:<20} "
        lines = "\n".join(filter(None, [self.text, self.fix and f"-> {self.fix}"]))
        return start + textwrap.indent(lines, " " * len(start)).lstrip()
