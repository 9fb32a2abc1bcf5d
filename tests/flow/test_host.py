"""Each thing that routetune takes from Snakemake, so that one that moves fails under its name."""

import ast
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from routetune.flow.host import Host
from tests.project import ROOT

SNAKEFILE = """
import json, logging, os
from routetune.flow.host import Host

host = Host(workflow, rules)

def after(call, read):
    return lambda: (call(), read())[1]

CALLS = {
    "forces": lambda: [host.forces("trial"), host.forces("gather")],
    "asks_for": lambda: [host.asks_for("trial"), host.asks_for("absent")],
    "makes": lambda: [host.makes("made/7.txt"), host.makes("other")],
    "set_resource": after(
        lambda: host.set_resource("pool", 3), lambda: workflow.global_resources.get("pool").value
    ),
    "forget_files": after(host.forget_files, lambda: len(workflow.iocache.exists_local)),
    "keep_only_errors_if_quiet": after(
        host.keep_only_errors_if_quiet, lambda: len(logging.getLogger("snakemake.logging").filters)
    ),
    "hide_closing_error": after(
        lambda: host.hide_closing_error(bool),
        lambda: len(logging.getLogger("snakemake.logging").filters),
    ),
    "poll_steadily": host.poll_steadily,
    "allow_any_gpu_type": host.allow_any_gpu_type,
    "executor": lambda: type(host.executor).__module__,
}

def read(name):
    try:
        return CALLS[name]() if name in CALLS else getattr(host, name)
    except Exception as error:
        return repr(error)

rule gather:
    output: "out/seen.json"
    run:
        with open(output[0], "w") as file:
            json.dump({name: read(name) for name in os.environ["NAMES"].split()}, file, default=str)

rule trial:
    output: "made/{number}.txt"
    shell: "touch {output}"
"""
EXPECTED = {
    "results": "out",
    "is_main_process": True,
    "dry_run": False,
    "executes": True,
    "touches": False,
    "on_cluster": False,
    "in_conda": False,
    "cores": 5,
    "most_threads": 2,
    "most_jobs": 4,
    "most_gpus": 3,
    "targets": ["out/seen.json"],
    "config_files": ["c.json"],
    "config_arguments": ["key=1"],
    "forces_all": False,
    "forces": [True, False],
    "asks_for": [False, False],
    "makes": [True, False],
    "set_resource": 3,
    "forget_files": 0,
    "keep_only_errors_if_quiet": 1,
    "hide_closing_error": 2,
    "executor": "snakemake.executors.local",
    "poll_steadily": None,
    "allow_any_gpu_type": None,
    "attempt": 2,
    "retries": 3,
}


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    (folder / "Snakefile").write_text(SNAKEFILE)
    (folder / "c.json").write_text("{}")
    options = (
        "out/seen.json --cores 5 --jobs 4 --resources gpu=3 --set-threads trial=2 -R trial "
        "--attempt 2 --retries 3 "
        "--configfile c.json --config key=1 --quiet rules progress --force-use-threads"
    )
    names = f"NAMES={' '.join(EXPECTED)}"
    command = ["env", names, sys.executable, "-m", "snakemake", *options.split()]
    subprocess.run(command, cwd=folder, check=True)
    found = json.loads((folder / "out/seen.json").read_text())
    found["config_files"] = [path.split("/")[-1] for path in found["config_files"]]
    return found


@pytest.mark.parametrize("name", [name for name in vars(Host) if not name.startswith("_")])
def test_snakemake_still_has(seen, name):
    assert seen[name] == EXPECTED[name]


def test_the_slurm_plugin_still_backs_off_by_what_we_take_back():
    import inspect

    import snakemake_executor_plugin_slurm as plugin

    source = inspect.getsource(plugin.Executor.check_active_jobs)
    assert "self.next_seconds_between_status_checks + 10," in source


@pytest.mark.parametrize(
    ("model", "flag"),
    [
        ("a100-80gb", "--gpus=a100-80gb:1"),
        ("1g.10gb+me", "--gpus=1g.10gb+me:1"),
        ("h100", "--gpus=h100:1"),
        ("two words", "--gpus='two words':1"),
        (None, "--gpus=1"),
    ],
)
def test_the_slurm_plugin_is_made_to_take_any_type_of_gpu(monkeypatch, model, flag):
    import snakemake_executor_plugin_slurm as plugin
    from snakemake.iocontainers import ResourceList

    monkeypatch.setattr(plugin, "set_gres_string", plugin.set_gres_string)  # to have it put back
    Host(SimpleNamespace(executor_settings=plugin.ExecutorSettings()), None).allow_any_gpu_type()
    resources = ResourceList(fromdict={"gpu": 1, "gpu_model": model, "gres": "tmpfs:10G"})
    flags = plugin.set_gres_string(SimpleNamespace(resources=resources))
    assert flags == f" --gres=tmpfs:10G {flag}"
    assert "set_gres_string" in plugin.Executor.run_job.__code__.co_names


LAYERS = ["testing", "cli", "flow", "steps", "study", "execution", "backends", "search", "report"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_imports_point_down_and_only_flow_knows_snakemake():
    package = ROOT / "scripts/routetune"
    for path in package.glob("*/**/*.py"):
        layer = path.relative_to(package).parts[0]
        above = LAYERS[: LAYERS.index(layer)] if layer in LAYERS else LAYERS
        for top, *rest in imports(path):
            assert top != "routetune" or rest[0] not in above, path
            # The command reads a config file as Snakemake does, but touches no workflow.
            allowed = layer == "flow" or rest[-1:] in (["load_configfile"], ["WorkflowError"])
            assert allowed or not top.startswith("snakemake"), path


@pytest.mark.parametrize("module", ["flow.wiring", "steps.trial", "steps.plan"])
def test_parsing_the_snakefile_or_starting_a_job_imports_nothing_heavy(module):
    code = f"import sys, routetune.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"numpy", "scipy", "pandas", "onnx", "onnxruntime"}.isdisjoint(loaded)
