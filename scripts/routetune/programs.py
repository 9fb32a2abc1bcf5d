"""Asks another program a question."""

import subprocess
from collections.abc import Sequence

from routetune.errors import MachineError


def output_of(words: Sequence[str], seconds: float = 60) -> str:
    """Its standard output. If it fails, MachineError has the end of what it said."""
    try:
        done = subprocess.run(
            words,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
        )
    except OSError as error:
        raise MachineError(f"{words[0]} does not start: {error.strerror}.") from error
    except subprocess.TimeoutExpired as error:
        raise MachineError(f"{words[0]} gives no answer in {seconds:g} s.") from error
    if done.returncode:
        said = " ".join((done.stderr.strip() or done.stdout).split())[-400:].rstrip(".")
        raise MachineError(f"{words[0]} fails: {said or f'status {done.returncode}'}.")
    return done.stdout
