"""`routetune init` for decoders, whose mask is as long as the past and the new tokens together."""

import re

import pytest
import yaml

from routetune.axes import shape_points
from routetune.cli.init import write_config
from routetune.errors import ConfigError
from routetune.model.graph import inputs_of
from routetune.model.shapes import BOUNDS, resolve
from routetune.validation import checked
from tests import models

KEY, VALUE = "past_key_values.0.key", "past_key_values.0.value"
# The mask's length, the new tokens and the past, as exporters write them.
EXPORTS = [
    ("past_sequence_length + 1", 1, "past_sequence_length"),
    ("past_sequence_length + 1", "sequence_length", "past_sequence_length"),
    ("past_sequence_length + sequence_length", "sequence_length", "past_sequence_length"),
    ("total_sequence_length", "sequence_length", "past_sequence_length"),
    (None, None, None),
]


def decoder(length, tokens, past, mask="attention_mask", more=()):
    ports = [("input_ids", 7, ["batch", tokens]), (mask, 7, ["batch", length]), *more]
    ports += [(KEY, 1, ["batch", 2, past, 4]), (VALUE, 1, ["batch", 2, past, 4])]
    return models.make([], ports, ports[:1])


def written(model, folder, *options):
    write_config(models.save(model, folder / "m.onnx"), options, folder / "tune.yaml", force=True)
    return checked(yaml.safe_load((folder / "tune.yaml").read_text()))["shapes"]


def lengths(model, shapes, mask="attention_mask"):
    """The past, the new tokens and the mask, at each study's every bound."""
    studies = (resolve(inputs_of(model), one, []) for one in shape_points(shapes).values())
    return {(p[KEY][b][2], p["input_ids"][b][1], p[mask][b][1]) for p in studies for b in BOUNDS}


@pytest.mark.parametrize("export", EXPORTS, ids=str)
def test_init_and_the_error_suggest_a_mask_that_fits(tmp_path, export):
    model = decoder(*export)
    assert lengths(model, written(model, tmp_path)) == {(1, 1, 2)}
    with pytest.raises(ConfigError) as error:
        resolve(inputs_of(model), {}, [])
    suggested = yaml.load(re.search("shapes: (.*)", str(error.value))[1], yaml.BaseLoader)
    assert lengths(model, suggested) == {(1, 1, 2)}


@pytest.mark.parametrize("export", EXPORTS[1:4], ids=str)
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("input_ids:2x8", {(1, 8, 9)}),
        ("past_sequence_length:[0:64:64],sequence_length:3", {(0, 3, 3), (64, 3, 67)}),
        (f"input_ids:1x2,{KEY}:1x2x16x4", {(16, 2, 18)}),
        ("past_sequence_length:7,attention_mask:1x8", {(7, 1, 8)}),
        ("attention_mask:1x65", {(64, 1, 65)}),
    ],
)
def test_the_mask_follows_the_sizes_that_are_given(tmp_path, export, options, expected):
    model = decoder(*export)
    assert lengths(model, written(model, tmp_path, options)) == expected


def test_sizes_without_names_fit_a_given_mask(tmp_path):
    model = decoder(None, None, None)
    shapes = written(model, tmp_path, "attention_mask:2x9,input_ids:2x3")
    assert lengths(model, shapes) == {(6, 3, 9)}


def test_the_mask_follows_an_edit_of_the_config(tmp_path):
    model = decoder(*EXPORTS[3])
    past = {"past_sequence_length": {"min": 0, "opt": 8, "max": 99}}
    assert lengths(model, written(model, tmp_path) | past) == {(0, 1, 1), (8, 1, 9), (99, 1, 100)}
    own = {"batch": 1, "sequence_length": 1, "past_sequence_length": 8, "total_sequence_length": 64}
    assert lengths(model, own) == {(8, 1, 64)}


def test_an_encoders_mask_has_no_past(tmp_path):
    more = [("past_key_values.0.encoder.value", 1, ["batch", 2, "source", 4])]
    model = decoder("source", 1, "past", more=more)
    assert lengths(model, written(model, tmp_path, "source:5,past:9")) == {(9, 1, 5)}
