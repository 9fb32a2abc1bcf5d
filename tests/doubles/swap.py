"""Puts the doubles in the place of the GPU libraries within this process.

A subprocess needs only SITE on its PYTHONPATH. These variables set the scene for both:

    FAKE_GPU_NAME           the device's name
    FAKE_TENSORRT_VERSION   below 11.1 there are no build routes, and below 10.8 no tiling
    FAKE_GPU_FAULT          no-driver or no-device
"""

import sys
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

SITE = Path(__file__).with_name("site")
TOOLS = Path(__file__).with_name("bin")  # goes last on PATH, so that a real nvcc is preferred
_LIBRARIES = ("tensorrt", "pycuda", "pynvml", "cuda", "fake_gpu", "fake_kernels")
# These hold on to the libraries, or to a device.
_USERS = ("routetune.backends.gpu.", "routetune.backends.cuda.", "routetune.backends.tensorrt.")


@contextmanager
def doubles(modules=None):
    """Yields a fresh fake GPU. Import the back end inside the block.

    `modules` are put in place first, and the dict is left holding all that was imported.
    """
    before = _take_out()
    sys.modules.update(modules or {})
    sys.path.insert(0, str(SITE))
    try:
        yield import_module("fake_gpu").gpu
    finally:
        sys.path.remove(str(SITE))
        imported = _take_out()
        if modules is not None:
            modules.update(imported)
        sys.modules.update(before)


def _take_out():
    names = [n for n in sys.modules if n.partition(".")[0] in _LIBRARIES or n.startswith(_USERS)]
    return {name: sys.modules.pop(name) for name in names}
