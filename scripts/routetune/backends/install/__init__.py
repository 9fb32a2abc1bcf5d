"""Chooses and installs NVIDIA's packages: `python -m routetune.backends.install [BACKEND]`."""
