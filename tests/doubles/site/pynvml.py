"""A strict double of nvidia-ml-py."""

from types import SimpleNamespace

from fake_gpu import gpu, require

NVML_CLOCK_SM = 1
NVML_ERROR_NOT_SUPPORTED = 3
NVML_ERROR_NOT_FOUND = 6
NVML_ERROR_DRIVER_NOT_LOADED = 9
NVML_ERROR_LIBRARY_NOT_FOUND = 12
NVML_ERROR_GPU_IS_LOST = 15
NVML_ERROR_RESET_REQUIRED = 16

_HANDLE = object()
_initialized = False


class NVMLError(Exception):
    def __init__(self, value):
        self.value = value


def nvmlInit():
    global _initialized
    if not (gpu.has_nvml and gpu.has_driver):
        raise NVMLError(NVML_ERROR_LIBRARY_NOT_FOUND)
    _initialized = True


def nvmlDeviceGetHandleByPciBusId(pciBusId):
    require(_initialized, "nvmlInit() comes first")
    if pciBusId != gpu.bus_id:
        raise NVMLError(NVML_ERROR_NOT_FOUND)
    return _HANDLE


def nvmlDeviceGetClockInfo(handle, type):
    require(type == NVML_CLOCK_SM, "not the SM clock")
    return _answer(handle, "clock", gpu.mhz)


def nvmlDeviceGetMaxClockInfo(handle, type):
    require(type == NVML_CLOCK_SM, "not the SM clock")
    return _answer(handle, "max clock", gpu.top_mhz)


def nvmlDeviceGetCurrentClocksEventReasons(handle):
    return _answer(handle, "event reasons", gpu.clock_reasons)


def nvmlDeviceGetCurrentClocksThrottleReasons(handle):
    return _answer(handle, "throttle reasons", gpu.clock_reasons)


def nvmlDeviceGetMigMode(device):
    return _answer(device, "mig", [int(gpu.mig)] * 2)


def nvmlDeviceGetComputeRunningProcesses(handle):
    return _answer(handle, "processes", [SimpleNamespace(pid=pid) for pid in gpu.pids])


def nvmlDeviceGetProcessUtilization(handle, timeStamp):
    if gpu.percents is None:
        raise NVMLError(NVML_ERROR_NOT_SUPPORTED)
    uses = [SimpleNamespace(pid=pid, smUtil=percent) for pid, percent in gpu.percents.items()]
    return _answer(handle, "utilization", uses)


def _answer(handle, query, value):
    require(handle is _HANDLE, "no device handle")
    require(not any(q.waiting for q in gpu.queues.values()) or gpu.lost, "NVML asked in mid-work")
    if gpu.lost:
        raise NVMLError(NVML_ERROR_GPU_IS_LOST)
    if query in gpu.unsupported:
        raise NVMLError(NVML_ERROR_NOT_SUPPORTED)
    return value
