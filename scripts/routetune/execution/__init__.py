"""Worker processes, their supervision, and the devices that they take turns on."""
