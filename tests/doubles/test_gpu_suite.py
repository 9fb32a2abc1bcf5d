import os
import subprocess
import sys

from tests.doubles.swap import SITE, TOOLS


def test_the_tests_for_a_real_gpu_pass_on_the_doubles(monkeypatch):
    """They seldom meet a GPU, and must not have rotted when they do."""
    monkeypatch.setenv("PYTHONPATH", str(SITE), prepend=":")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{TOOLS}")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/gpu"]
    done = subprocess.run(command, cwd=SITE.parents[2], capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout
