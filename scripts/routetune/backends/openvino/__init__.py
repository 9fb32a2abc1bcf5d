"""OpenVINO on the CPU."""

from routetune.backends.plugin import BackendPlugin

_LOADING = """\
import runpy

compiled = runpy.run_path($loader)["load"]()
# outputs = compiled({name: array})"""


class Plugin(BackendPlugin):
    implementation = "routetune.backends.openvino.backend:OpenVino"
    libraries = ("openvino",)
    remedy = "Run pip install '.[openvino]' in a clone of routetune."
    lists_all_knobs = True
    snippet = _LOADING
