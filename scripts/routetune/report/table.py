"""The table of trials, as a CSV file that is safe to open in a spreadsheet."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from routetune.files import replacing
from routetune.report.records import Row
from routetune.space.route import spell

COLUMNS = tuple(key for key in Row.__annotations__ if key != "eligible")
# With no bracket, quote, `|` or `!`, a formula can call nothing and reach nothing.
_PLAIN_ROUTE = re.compile(r"-[\w:.,/+= -]*", re.ASCII)


def write_table(path: Path, trials: Iterable[Row]) -> None:
    import pandas as pd  # a trial's job imports this module too, and must start quickly

    rows = [[_cell(column, trial.get(column)) for column in COLUMNS] for trial in trials]
    with replacing(path) as temporary:
        frame = pd.DataFrame(rows, columns=COLUMNS, dtype=object)
        frame.to_csv(temporary, index=False, errors="backslashreplace")


def _cell(column: str, value: object) -> object:
    if isinstance(value, dict):
        value = spell(value)
    if not isinstance(value, str):
        return value
    if column in ("route", "changes") and _PLAIN_ROUTE.fullmatch(value):
        return value
    line = " ".join(value.split())
    # Some spreadsheets take the full-width signs too.
    formula = unicodedata.normalize("NFKC", line[:1]) in ("=", "+", "-", "@")
    return f"'{line}" if formula else line
