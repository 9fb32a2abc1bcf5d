import json
from importlib import import_module
from types import SimpleNamespace

import pytest

CONVOLUTION = {
    "Name": "conv",
    "LayerType": "CaskConvolution",
    "TacticName": "sm80_xmma_fprop_tilesize256x128x64",
    "TacticValue": "0x11",
    "StreamId": 0,
}
REFORMAT = {"Name": "copy", "LayerType": "Reformat", "TacticValue": "0x03ea"}


def fingerprint(layers, streams=0, memory=0):
    text = layers if isinstance(layers, str) else json.dumps({"Layers": layers})
    engine = SimpleNamespace(
        create_engine_inspector=lambda: SimpleNamespace(get_engine_information=lambda _: text),
        num_aux_streams=streams,
        device_memory_size_v2=memory,
    )
    return import_module("routetune.backends.tensorrt.fingerprint").fingerprint(engine, object())


def test_any_difference_shows(gpu):
    found = [
        fingerprint([REFORMAT, CONVOLUTION]),
        fingerprint([CONVOLUTION, REFORMAT]),
        fingerprint([REFORMAT, CONVOLUTION | {"TacticValue": "0x12"}]),
        fingerprint([REFORMAT, CONVOLUTION | {"StreamId": 1}]),
        fingerprint([REFORMAT, CONVOLUTION], streams=1),
        fingerprint([REFORMAT, CONVOLUTION], memory=512),
    ]
    assert all(found) and len(set(found)) == len(found)


@pytest.mark.parametrize(
    "change",
    [
        *({"LayerType": kind} for kind in ("kgen", "gemm", "Myelin", "PointWiseV2", "PluginV3")),
        {"LayerType": "CaskJitConv"},
        {"TacticName": "sm80_xmma_fprop_jit"},
        {"TacticName": ""},
        {"TacticValue": ""},
        {"Inputs": [{"Format/Datatype": "N/A due to dynamic shapes"}]},
    ],
    ids=str,
)
def test_one_layer_that_could_hide_a_difference_leaves_none(gpu, change):
    assert fingerprint([CONVOLUTION, CONVOLUTION | change]) is None


@pytest.mark.parametrize("layers", [[], ["names", "only"], "", "[]", '{"Layers": ['])
def test_no_detail_leaves_none(gpu, layers):
    assert fingerprint(layers) is None
