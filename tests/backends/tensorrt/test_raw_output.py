import ctypes
import os
import subprocess
import sys

import pytest

from routetune.backends.tensorrt.raw_output import capture_output


def test_both_descriptors_and_cs_buffer_are_heard_and_passed_on(tmp_path, capfd):
    def chatter():
        os.write(2, b"x" * 200_000 + b"\xff")
        ctypes.CDLL(None).printf(b"buffered")
        return 7

    result, text = capture_output(chatter, tmp_path)
    assert result == 7 and text.endswith("buffered") and len(text) > 200_000
    os.write(1, b"after")
    out, err = capfd.readouterr()
    assert out == "after" and err.endswith("buffered")
    assert not list(tmp_path.iterdir())


def test_an_exception_restores_the_descriptors(tmp_path, capfd):
    with pytest.raises(ZeroDivisionError):
        capture_output(lambda: 1 / 0, tmp_path)
    os.write(1, b"after")
    assert capfd.readouterr().out == "after"


def test_the_last_words_of_a_crash_reach_the_log(tmp_path):
    code = """
import os, pathlib
from routetune.backends.tensorrt.raw_output import capture_output
capture_output(lambda: (os.write(2, b"last words"), os.kill(os.getpid(), 9)), pathlib.Path())
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (-9, b"last words")
