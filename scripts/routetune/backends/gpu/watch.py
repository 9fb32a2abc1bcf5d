"""What NVML knows of a GPU: throttling, other processes, and whether it is still there."""

import os
from time import monotonic, time
from typing import Any

from routetune.measure.load import IDLE_PERCENT

# Bits of NVML's clock event reasons. Idling and clocks set by the user are not among them.
_GOVERNED = 0x04 | 0x20  # by the driver, to keep within the power or the temperature limit
_BRAKED = 0x08 | 0x40 | 0x80  # by the hardware, in an emergency
_SLOW = 0.75  # of the usual clock, which is NVBench's threshold
_PATIENCE = 5  # slow readings in a row, after which a governed clock counts as the usual one
_INTERVAL_S = 0.01  # between readings, since one can take longer than a small model's sample
_RECENT_S = 2.0  # the driver samples each process's use about once a second at the least


class Watch:
    """Without NVML, or where a GPU does not support a query, it sees nothing wrong."""

    def __init__(self, pci_bus_id: str) -> None:
        self._nvml: Any = None
        self._handle: Any = None
        self._slow_readings = 0
        self._next_reading = 0.0
        try:
            import pynvml

            pynvml.nvmlInit()
            # NVML's indices ignore CUDA_VISIBLE_DEVICES and come in another order than CUDA's.
            self._handle = pynvml.nvmlDeviceGetHandleByPciBusId(pci_bus_id)
            self._nvml = pynvml
        except Exception as error:  # NVML's own error class is unknown if the import failed
            print(f"Throttling and other processes go unnoticed, since NVML fails: {error}")
        self._top_mhz = self._usual_mhz = self._clock("nvmlDeviceGetMaxClockInfo") or 0

    def throttled(self) -> bool:
        """Whether heat or power holds the SM clock far below the usual one just now."""
        if not self._slow_readings and monotonic() < self._next_reading:
            return False
        reasons = self._ask("nvmlDeviceGetCurrentClocksEventReasons")
        if reasons is None:  # the name that older drivers know
            reasons = self._ask("nvmlDeviceGetCurrentClocksThrottleReasons") or 0
        slow = bool(reasons & (_GOVERNED | _BRAKED)) and self._is_slow(bool(reasons & _BRAKED))
        self._slow_readings = self._slow_readings + 1 if slow else 0
        self._next_reading = monotonic() + _INTERVAL_S
        return slow

    def other_processes(self) -> int:
        """How many processes besides this one use the GPU. Where it shows, idle ones do not."""
        mig = self._ask("nvmlDeviceGetMigMode")
        if mig and mig[0]:
            return 0  # the list covers the whole card, whose other instances do not disturb ours
        pids = [one.pid for one in self._ask("nvmlDeviceGetComputeRunningProcesses") or ()]
        # In a container NVML gives the host's process ids, so ours is counted off, not looked up.
        others = max(0, len(pids) - 1)
        since = int((time() - _RECENT_S) * 1e6)
        uses = self._ask("nvmlDeviceGetProcessUtilization", since) if others else None
        if uses is None:
            return others
        active = {use.pid for use in uses if use.smUtil >= IDLE_PERCENT}.intersection(pids)
        return len(active - {os.getpid()}) if os.getpid() in pids else max(0, len(active) - 1)

    def lost(self) -> bool:
        if self._nvml is None:
            return False
        try:
            self._nvml.nvmlDeviceGetClockInfo(self._handle, self._nvml.NVML_CLOCK_SM)
        except self._nvml.NVMLError as error:
            return error.value in (
                self._nvml.NVML_ERROR_GPU_IS_LOST,
                self._nvml.NVML_ERROR_RESET_REQUIRED,
                self._nvml.NVML_ERROR_DRIVER_NOT_LOADED,
            )
        return False

    def _is_slow(self, braked: bool) -> bool:
        mhz = self._clock("nvmlDeviceGetClockInfo")
        if mhz is None:
            return False
        if braked:
            return mhz < _SLOW * self._top_mhz
        if self._slow_readings >= _PATIENCE:
            # Pauses did not help. A card with a small power budget runs like this under any load.
            self._usual_mhz = min(self._usual_mhz, mhz)
        return mhz < _SLOW * self._usual_mhz

    def _clock(self, query: str) -> int | None:
        mhz: int | None = self._nvml and self._ask(query, self._nvml.NVML_CLOCK_SM)
        return mhz

    def _ask(self, query: str, *arguments: int) -> Any:
        """None where there is no answer."""
        if not hasattr(self._nvml, query):
            return None
        try:
            return getattr(self._nvml, query)(self._handle, *arguments)
        except self._nvml.NVMLError:
            return None
