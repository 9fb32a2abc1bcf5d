"""What every back end must do, through the same worker process that the workflow uses."""

import json
import pickle
import subprocess
import sys
from operator import methodcaller

import pytest

from routetune.backends.base import TrialSpec, Workload
from routetune.config import Settings
from routetune.execution.worker import BackendSpec, Task
from routetune.space.knobs import default_expression, knobs_of, read_database
from routetune.space.space import Space
from tests import kernels, models
from tests.doubles.swap import SITE, TOOLS
from tests.project import REFERENCES

PREPARE = """
import dataclasses, json, pathlib, sys
from routetune.backends import backend_class
from routetune.config import Settings
task = json.load(sys.stdin)
settings = Settings.of(task["config"])
backend = backend_class(settings.backend)(settings, pathlib.Path(task["scratch"]))
print(json.dumps({"result": dataclasses.asdict(backend.prepare()) | {"file": backend.engine_file}}))
"""


class Driver:
    def __init__(self, project, backend):
        self.project = project
        if backend == "trtexec":
            project.use_trtexec(*REFERENCES, "--accuracyThreshold=0.1")
            (project.folder / "script.json").write_text(json.dumps(project.script))
        elif backend in ("cuda", "opencl"):
            project.env |= {"PYTHONPATH": str(SITE), "PATH": f"{project.env['PATH']}:{TOOLS}"}
            kernels.use_example(project, backend, output="y")
        else:
            project.env["PYTHONPATH"] = str(SITE)
            model = models.save(models.cnn(), project.folder / "model.onnx")
            timing = {"warmup_seconds": 0.001, "max_seconds": 0.01}
            project.config = {"backend": backend, "model": model, "timing": timing}
        project.env["CUDA_VISIBLE_DEVICES"] = "0"
        self.store = project.folder / "store"
        self.task = {"config": project.config, "scratch": str(project.folder)}
        self.workload = self.ask(["-c", PREPARE])["result"]
        self.engine_file = self.workload.pop("file")
        self.identity = self.work("identify")["result"]
        self.task |= {"workload": self.workload, "store": str(self.store)}
        self.task["environment"] = self.identity["environment"]
        self.setup = self.work("set_up", self.store)["result"]

    def ask(self, arguments, **task):
        answer = subprocess.check_output(
            [sys.executable, *arguments],
            input=json.dumps(self.task | task).encode(),
            env=self.project.env,
            cwd=self.project.folder,
        )
        return json.loads(answer)

    def work(self, action, *arguments, environment=None):
        task, known = self.task, self.task.get("workload")
        spec = BackendSpec(
            Settings.of(task["config"]),
            self.project.folder,
            known and Workload(**known),
            environment or task.get("environment"),
        )
        answer = subprocess.check_output(
            [sys.executable, "-m", "routetune.execution.worker"],
            input=pickle.dumps(Task(spec, methodcaller(action, *arguments))),
            env=self.project.env,
            cwd=self.project.folder,
        )
        return json.loads(answer)

    def trial(self, name, space, route, default):
        (folder := self.store / "engines" / name).mkdir(parents=True)
        default = default and folder.with_name(default)
        spec = TrialSpec(route.as_dict(), space.spell(route), folder, default, {}.get)
        return self.work("trial", spec, self.store)["result"]

    def retime(self, *names, **more):
        return self.work("retime", [self.store / "engines" / name for name in names], **more)

    @property
    def space(self):
        listed = [*self.identity["knobs"]["tuner_options"], *self.setup["knobs"]]
        text = json.dumps({"tuner_options": listed})
        return Space.parse(default_expression(knobs_of(read_database(text)), lossy=False), text)


@pytest.fixture(params=["onnxruntime", "tensorrt", "trtexec", "cuda", "opencl"])
def driver(request, project):
    return Driver(project, request.param)


def test_identity_is_stable_and_follows_the_model(driver):
    assert driver.identity["environment"]["device"]
    assert driver.work("identify")["result"] == driver.identity
    assert driver.ask(["-c", PREPARE])["result"]["identity"] == driver.workload["identity"]
    other = models.cnn()
    other.graph.node[1].op_type = "Tanh"
    models.save(other, driver.project.folder / "model.onnx")
    for source in driver.project.folder.glob("transpose.*"):
        source.write_text(source.read_text().replace("x < width", "x < width - 1"))
    assert driver.ask(["-c", PREPARE])["result"]["identity"] != driver.workload["identity"]


def test_a_trial_leaves_a_checked_engine_that_can_be_timed_again(driver):
    space = driver.space
    routes = [route for route in space.one_at_a_time() if "-crash" not in route.as_dict()]
    for name, route, default in (("default", routes[0], None), ("other", routes[1], "default")):
        outcome = driver.trial(name, space, route, default)
        assert outcome["accuracy"]["fault"] is None
        assert outcome["accuracy"]["losses"]["y"][driver.workload["algorithm"]] < 0.01
        assert outcome["timing"]["median_ms"] > 0
        assert outcome["build_s"] > 0
        assert (driver.store / "engines" / name / driver.engine_file).stat().st_size
    timings = driver.retime("other", "default")["result"]
    assert [timing["mean_ms"] > 0 for timing in timings] == [True, True]

    engine = driver.store / "engines/other" / driver.engine_file
    engine.write_bytes(engine.read_bytes()[:10])
    assert driver.retime("other")["fault"] == "RouteError"


def test_another_device_or_library_is_refused(driver):
    other = dict.fromkeys(driver.identity["environment"], "something else")
    answer = driver.retime(environment=other)
    assert answer["fault"] == "MachineError"
    assert "must not mix" in answer["message"]
