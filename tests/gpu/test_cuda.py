"""Memory, events, graphs and NVML. The work is a memset, so no compiler is needed."""

import pytest

np = pytest.importorskip("numpy")
SIZE = 1 << 20


@pytest.fixture
def work(device):
    import pycuda.driver as cuda

    from routetune.backends.gpu.memory import DeviceBuffer
    from routetune.backends.gpu.timer import Timer

    class Work:
        def __init__(self):
            self.value, self.calls, self.waits = 1, 0, False
            self.stream = cuda.Stream()
            self.buffer = DeviceBuffer(self.stream)
            self.address = self.buffer.reserve(SIZE)
            self.timer = Timer(device, self.stream, self.enqueue)

        def enqueue(self):
            self.calls += 1
            cuda.memset_d8_async(self.address, self.value, SIZE, self.stream)
            if self.waits:
                self.stream.synchronize()

        def result_of_timing(self, cold=False):
            self.buffer.write(np.zeros(SIZE, np.uint8))
            ms = self.timer.time(3, cold)
            assert ms is None or ms >= 0
            return np.unique(self.buffer.read(SIZE)).tolist()

    made = Work()
    yield made
    made.timer.free()
    made.buffer.free()


def test_the_device_names_itself(device):
    assert all(device.environment().values()) and device.l2_bytes > 0


@pytest.mark.parametrize("kind", ["DeviceBuffer", "HostBuffer"])
def test_bytes_come_back(work, kind):
    from routetune.backends.gpu import memory

    buffer = getattr(memory, kind)(work.stream)
    for size in (0, 3, SIZE):
        content = np.arange(size).astype(np.uint8)
        assert buffer.write(content)
        np.testing.assert_array_equal(buffer.read(size), content)
    buffer.free()


def test_running_out_of_memory_fails_the_route_only(device, work):
    from routetune.backends.gpu.memory import DeviceBuffer
    from routetune.errors import RouteError

    with pytest.raises(RouteError, match="out of memory"), device.assigning_blame():
        DeviceBuffer(work.stream).reserve(1 << 42)
    assert work.result_of_timing() == [1]


def test_a_graph_replays_what_was_captured_until_a_reset(work):
    pytest.importorskip("cuda.bindings")
    assert work.result_of_timing() == [1]
    assert work.timer.notes()["cuda_graph"]
    work.value, work.calls = 2, 0
    assert (work.result_of_timing(), work.calls) == ([1], 0)
    work.timer.reset()
    assert work.result_of_timing() == [2]


def test_work_that_waits_is_launched_plainly_and_the_stream_recovers(work):
    pytest.importorskip("cuda.bindings")
    work.waits = True
    assert work.result_of_timing() == [1]
    assert not work.timer.notes()["cuda_graph"]
    work.waits = False
    work.timer.reset()
    assert work.result_of_timing() == [1]
    assert work.timer.notes()["cuda_graph"]


def test_a_cold_sample_overwrites_twice_the_cache(device, work):
    size = 2 * device.l2_bytes
    work.timer._flush.write(np.full(size, 255, np.uint8))
    assert work.result_of_timing(cold=True) == [1]
    assert not work.timer._flush.read(size).any()


def test_nvml_finds_the_device_and_accepts_it(device, work):
    pytest.importorskip("pynvml")
    assert device.watch._handle is not None and not device.watch.lost()
    assert any(work.timer.time(1, cold=False) is not None for _ in range(20))
    assert work.timer.notes()["other_processes"] >= 0
