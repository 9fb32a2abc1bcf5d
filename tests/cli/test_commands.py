"""The commands as a user runs them."""

import json
import os
import pty
import shlex
import signal
import subprocess
import sys
from contextlib import suppress

from tests import models


def test_tune_needs_no_config_and_prints_plain_lines(shell):
    models.save(models.mlp(), shell.folder / "my [net].onnx")
    line = "routetune tune 'my [net].onnx' --routes '-spin=[on|off]' --search fast"
    assert shell(line, status=1).endswith("or this option:\n    --shapes x:1x32\n")

    output = shell(f"{line} --shapes x:2x32 --builds 1 -- --config name=net")

    assert "\x1b" not in output
    assert "rule " not in output
    assert "net on onnxruntime: the default route is the best" in output
    assert (shell.folder / shell.study["engine"]).is_file()
    assert shell.study["unfinished"] == "budget.builds ran out"


def test_a_terminal_shows_live_progress(shell):
    shell.script |= {"factors": {"-a=on": 0.5}, "faults": {"-b=on": "hang"}}
    config = {"trtexec": "trtexec --onnx=model.onnx", "routes": "-b=[on|off] -a=[on|off]"}
    (shell.folder / "tune.json").write_text(json.dumps(config))
    shell.env |= {"TERM": "xterm", "COLUMNS": "120"}
    screen, terminal = pty.openpty()
    words = shlex.split("routetune tune tune.json --search fast --cores 2")
    process = shell.spawn(*words, stdout=terminal, stderr=terminal)
    os.close(terminal)
    seen = b""
    while b"round 1, 2 built, 1 left, best 5 ms (2.00x), about" not in seen:
        seen += os.read(screen, 4096)  # it raises if the command has ended
    process.send_signal(signal.SIGINT)
    with suppress(OSError):
        while more := os.read(screen, 4096):
            seen += more
    os.close(screen)
    assert process.wait() == 130
    assert b"\x1b[2K" in seen
    assert b"no verdict yet" in seen


def test_routes_lists_each_study_and_builds_nothing(shell):
    models.save(models.mlp(), shell.folder / "net.onnx")
    shell("routetune init net.onnx --shapes x:[1,8]x32")
    output = shell("routetune routes --search full --limit 2")
    assert "net-8x32: [1] -level=none" in output
    assert output.count("has more than these 2") == 2
    assert not shell.results.exists()


def test_knobs_shows_a_database(shell):
    table = shell("routetune knobs --backend trtexec").splitlines()
    assert [line.split()[:3] for line in table[1:3]] == [[k, "off", "off|on"] for k in ("-a", "-b")]
    (shell.folder / "knobs.json").write_text(shell("routetune knobs --json"))
    assert "none|basic|extended|all" in shell("routetune knobs -level --knob-file knobs.json")


def test_an_option_that_snakemake_cannot_read_gives_no_traceback(shell):
    (shell.folder / "model.onnx").touch()
    command = [sys.executable, "-m", "routetune", "tune", "model.onnx", "--", "--config", "seed"]
    done = subprocess.run(command, cwd=shell.folder, env=shell.env, capture_output=True, text=True)
    assert done.returncode and "name=value pairs" in done.stderr
    assert all(line.startswith("routetune: ") for line in done.stderr.splitlines())
