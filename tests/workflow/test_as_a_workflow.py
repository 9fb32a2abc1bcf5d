import json
import subprocess
import sys

from tests.project import ROOT

OWN = """
module routetune:
    snakefile: {snakefile!r}
    config: config["tuning"]
    {more}

use rule * from routetune as tune_*

rule ship:
    default_target: True
    input: "results/summary.json"
    output: "shipped.json"
    shell: "cp {{input}} {{output}}"
"""


def snakemake(project, *arguments):
    command = [sys.executable, "-m", "snakemake", "--cores", "2", *arguments]
    return subprocess.run(
        command, cwd=project.folder, env=project.env, capture_output=True, text=True
    )


def test_it_passes_the_linter(project):
    done = snakemake(project, "-s", str(ROOT / "Snakefile"), "--lint")
    assert done.returncode == 0, done.stderr


def test_it_works_as_a_module_and_in_a_report(project):
    project.use_trtexec(factors={"-a=on": 0.5})
    (project.folder / "script.json").write_text(json.dumps(project.script))
    tuning = project.config | {"routes": "-a=[on|off]"}
    (project.folder / "own.json").write_text(json.dumps({"tuning": tuning}))
    own = project.folder / "Snakefile"
    own.write_text(OWN.format(snakefile=str(ROOT / "Snakefile"), more=""))
    for more in ((), ("--report", "run.html")):
        done = snakemake(project, "--configfile", "own.json", *more)
        assert done.returncode == 0, done.stderr
    assert json.loads((project.folder / "shipped.json").read_text())["studies"][0]["speedup"] > 1.9
    assert "trials.csv" in (project.folder / "run.html").read_text()

    for routes, status in (("-b=[on|off]", 0), ("-aa=on", 1)):
        (project.folder / "own.json").write_text(
            json.dumps({"tuning": tuning | {"routes": routes}})
        )
        assert snakemake(project, "--configfile", "own.json").returncode == status
    assert json.loads((project.folder / "shipped.json").read_text())["studies"][0]["speedup"] == 1
    assert not (project.results / "summary.json").exists()

    own.write_text(OWN.format(snakefile=str(ROOT / "Snakefile"), more='prefix: "sub"'))
    assert "prefix is not supported" in snakemake(project, "--configfile", "own.json").stderr
