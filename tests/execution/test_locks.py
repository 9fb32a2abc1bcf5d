import os

import pytest

from routetune.errors import MachineError
from routetune.execution import locks
from routetune.execution.pools import Slot


def test_a_wait_for_a_device_names_its_holder_and_ends(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(locks, "_SILENT_SECONDS", 0)
    first, second, said = Slot("first"), Slot("second"), []
    with locks.device_slot([first], 1, said.append):
        with locks.device_slot([first, second], 1, said.append) as slot:
            assert (slot, said) == (second, [])
        with (
            pytest.raises(MachineError, match=f"still in use by process {os.getpid()} "),
            locks.device_slot([first], 0.2, said.append),
        ):
            pass
    assert len(said) == 1 and f"in use by process {os.getpid()} " in said[0]
