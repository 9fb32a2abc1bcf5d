"""A worker that runs out of memory gets more before its route is blamed."""

import signal
import tempfile
import threading
import time

import pytest

from routetune.errors import KilledError, MachineError, RouteError
from routetune.execution import locks, supervise
from routetune.execution.memory import ATTEMPT, RETRIES
from routetune.execution.pools import Pool, Slot
from routetune.execution.worker import Task
from routetune.flow.resources import resource
from routetune.study.folders import Results
from routetune.study.records import Request

KILLED = KilledError(signal.SIGKILL)


@pytest.fixture(autouse=True)
def own_locks(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run_with(worker, slot):
        monkeypatch.setattr(supervise, "_attempt", lambda task, *_: worker(task.log))
        (log := tmp_path / "log").touch()
        return supervise.run_task(Task(None, None, log), slot, 60, keep=False)

    return run_with


@pytest.mark.parametrize(
    ("error", "said", "attempt", "retries", "raised"),
    [
        (KILLED, "", 1, 3, MachineError),
        (KILLED, "", 2, 3, MachineError),
        (KILLED, "", 3, 3, RouteError),
        (KILLED, "", 2, 1, RouteError),
        (KILLED, "", 1, 0, RouteError),
        (RouteError("out of memory"), "", 1, 3, MachineError),
        (KilledError(signal.SIGABRT), "what():  std::bad_alloc", 1, 3, MachineError),
        (RouteError("cuMemAlloc failed: out of memory"), "", 1, 3, RouteError),
        (KilledError(signal.SIGSEGV), "", 1, 3, RouteError),
    ],
)
def test_a_clusters_job_fails_only_if_a_retry_will_bring_more(
    run, monkeypatch, error, said, attempt, retries, raised
):
    def worker(log):
        log.write_text(said)
        raise error

    monkeypatch.setenv(ATTEMPT, str(attempt))
    monkeypatch.setenv(RETRIES, str(retries))
    with pytest.raises(raised):
        run(worker, Slot())


def test_a_job_asks_for_its_back_ends_need_times_its_attempt(tmp_path):
    def asked(backend, attempt):
        request = Request({"backend": backend}, Pool("", 1), "", cluster=True)
        return resource("mem_mb", request, Results(tmp_path).run_of("study"), 0, attempt)

    assert [asked(name, 1) for name in ("onnxruntime", "tensorrt", "trtexec")] == [
        4000,
        12000,
        12000,
    ]
    assert asked("tensorrt", 3) == 36000


def test_on_one_machine_the_second_try_waits_for_the_other_workers(run):
    events, began = [], threading.Event()

    def neighbour():
        with locks.memory_share(60, alone=False):
            began.set()
            while "killed" not in events:
                time.sleep(0.01)
            time.sleep(0.2)  # in which a second try that does not wait would run
            events.append("the neighbour ends")

    def worker(_):
        events.append("second try" if events else "killed")
        if len(events) == 1:
            raise KILLED

    threading.Thread(target=neighbour, daemon=True).start()
    began.wait()
    run(worker, Slot("gpu"))
    assert events == ["killed", "the neighbour ends", "second try"]
