from importlib import import_module

import pytest


@pytest.mark.parametrize(
    ("cold", "before"),
    [(False, ["restore", "graph work", "restore"]), (True, ["restore", "fill 8192"])],
)
def test_every_launch_follows_a_restore_that_is_not_timed(gpu, device, cold, before):
    stream = import_module("pycuda.driver").Stream()

    def taking(label, ms):
        queue = gpu.queue(stream.handle)
        return lambda: queue.put(label, lambda: setattr(gpu, "clock_ms", gpu.clock_ms + ms))

    timers = import_module("routetune.backends.gpu.timer")
    timer = timers.Timer(device, stream, taking("work", 1), taking("restore", 100))
    assert timer.time(2, cold) == 2
    assert gpu.history == ["restore", "work", *[*before, "event", "graph work", "event"] * 2]
