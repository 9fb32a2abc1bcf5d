import csv

import pytest

from routetune.report.table import write_table
from tests.report.studies import trial


def written(tmp_path, one):
    write_table(tmp_path / "trials.csv", [one])
    with (tmp_path / "trials.csv").open(newline="") as table:
        (row,) = csv.DictReader(table)
    return row


def test_plain_routes_and_figures_keep_their_spelling(tmp_path):
    changes = {"-peep:fc_h": "on", "-precision:1.2": "int8", "-define:N": "-1.5e+3"}
    row = written(tmp_path, trial(changes, 2.5, loss=-1e-16, index=3))
    assert row["route"] == row["changes"] == "-peep:fc_h=on -precision:1.2=int8 -define:N=-1.5e+3"
    assert (row["loss"], row["index"], row["noise"]) == ("-1e-16", "3", "")


@pytest.mark.parametrize(
    "changes", [{"-a": "SUM(1)"}, {"-2+cmd|'x'!A0": "on"}, {"=a": "on"}, {"@a": "on"}]
)
def test_a_route_that_could_run_as_a_formula_is_guarded(tmp_path, changes):
    one = trial(changes)
    row = written(tmp_path, one)
    assert row["route"] == row["changes"] == "'" + one["route"]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-a", "@x", "\t=1", "\r\n=1", "\uff1d1"])
def test_other_text_is_guarded_too(tmp_path, text):
    row = written(tmp_path, trial({}, reason=text, study=text))
    assert row["reason"] == row["study"] == "'" + text.strip()
