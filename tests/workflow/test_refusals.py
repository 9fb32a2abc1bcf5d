import json

import pytest

from tests import models


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"serch": "fast"}, "Unknown key 'serch'. Did you mean 'search'?"),
        ({"routes": "-aa=[on|off]"}, "Unknown knob '-aa'. Did you mean '-a'?"),
        ({"routes": "-a=[on|of]"}, "Did you mean 'off'?"),
        ({"route_file": "gone.txt"}, "Cannot read gone.txt"),
        ({"constraints": ["-a == on"]}, "The default route breaks the constraint"),
        ({"shapes": {"x": "1x2"}}, "its own flags stand in for `shapes`"),
        ({"trtexec": ["trtexec", "--tuneBuildRoutes=-a=[on|off]"]}, "as `routes:`"),
        ({"trtexec": ["trtexec", "--shapes=a:1x3", "b:1x3"]}, '"--shapes=a:1x3,b:1x3"'),
        ({"trtexec": ["no-such-trtexec"]}, "'no-such-trtexec' is not a program"),
    ],
)
def test_bad_settings_are_refused_before_any_build(project, config, message):
    assert message in project.use_trtexec().run(ok=False, **config)
    assert project.new_builds() == []


def test_a_huge_plan_is_refused_with_its_count_unless_there_is_a_budget(project):
    project.use_trtexec(knobs={f"-k{number}": ["off", "on"] for number in range(210)})
    assert f"{2**210:,} routes" in project.run(ok=False, search="full")
    assert project.new_builds() == []
    project.run(budget={"builds": 2})
    assert len(project.new_builds()) == 2


def test_gpu_0_is_refused(project):
    assert "gpu=0" in project.use_trtexec().run("--resources", "gpu=0", ok=False)


def test_a_device_must_be_one_of_the_models_that_are_there(project):
    project.install_gpus("Big GPU", "Small GPU")
    output = project.use_trtexec().run(ok=False, devices=["GPU"])
    assert "matches several of the visible GPUs, which are Big GPU, Small GPU" in output


def test_a_gpu_without_tensorrt_is_no_reason_to_use_the_cpu(project):
    project.install_gpus("Big GPU", "Big GPU")
    output = project.run(ok=False, model=models.save(models.cnn(), project.folder / "m.onnx"))
    assert "tensorrt and pycuda cannot be imported" in output


def test_a_misspelt_input_is_refused_and_earlier_results_stay(project):
    project.results.mkdir()
    (project.results / "summary.json").write_text("earlier")
    model = models.save(models.embedding(), project.folder / "m.onnx")
    assert "Did you mean 'ids'?" in project.run(ok=False, model=model, shapes={"idz": "1x4"})
    assert (project.results / "summary.json").read_text() == "earlier"


def test_knobs_and_routes_come_from_files_as_people_save_them(project):
    knob = {"option": "-a", "allowed_values": "-a=[on|off]", "default_value": "off", "help": ""}
    log = f"&&&& RUNNING\n{json.dumps({'tuner_options': [knob]})}\n&&&& PASSED\n"
    (project.folder / "knobs.log").write_text(log)
    (project.folder / "routes.txt").write_bytes(
        b"\xef\xbb\xbf# why\r\n\t-a=[on |\r\n off] # -b\r\n"
    )
    project.use_trtexec().run(knob_file="knobs.log", route_file="routes.txt")
    assert project.new_builds() == ["", "-a=on"]
