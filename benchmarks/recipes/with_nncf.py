"""NNCF's int8 with accuracy control, which takes operators back until a limit holds."""

import sys
from operator import mul

import nncf
import openvino as ov

from . import read_samples
from .losses import by_row, overall

_RANKED_ON = 8  # samples, as in routetune's sensitivity analysis
# Without VNNI, OpenVINO's int8 products are no faster than its float ones. All that hours of taking
# them back could then reach is the speed of untuned OpenVINO.
_FEW_STEPS = 3
_TIE_BREAK = 0.01  # top1 on so few samples would rank most operators alike


def main(path, folder, kind, metric, limit, overflow_fix, result):
    core, samples = ov.Core(), read_samples(folder)
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in samples[0].items()})
    plain = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    pairs = [(sample, plain(sample)[0]) for sample in samples]

    def score(compiled, some):
        made = [(one, compiled(one)[0], exact) for one, exact in some]
        steps = {metric: 1, "kl": _TIE_BREAK} if metric == "top1" else {metric: 1}
        losses = (overall(name, [by_row(name, *three) for three in made]) for name in steps)
        return 1 - sum(map(mul, losses, steps.values()))

    data = nncf.Dataset(pairs, lambda pair: pair[0])
    futile = kind != "cnn" and overflow_fix == "enable"
    quantized = nncf.quantize_with_accuracy_control(
        *(model, data, data, score),
        max_drop=float(limit),
        model_type=None if kind == "cnn" else nncf.ModelType.TRANSFORMER,
        advanced_quantization_parameters=nncf.AdvancedQuantizationParameters(
            overflow_fix=nncf.OverflowFix(overflow_fix)
        ),
        advanced_accuracy_restorer_parameters=nncf.AdvancedAccuracyRestorerParameters(
            ranking_subset_size=_RANKED_ON, **{"max_num_iterations": _FEW_STEPS} if futile else {}
        ),
    )
    ov.save_model(quantized, result, compress_to_fp16=False)


main(*sys.argv[1:])
