"""What the steps share: starting a run, its state, and the processes that use a device."""
