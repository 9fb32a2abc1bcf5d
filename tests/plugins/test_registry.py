"""Other packages' entry points, sound and unsound, beside ours."""

import subprocess
import sys

import pytest

from routetune.backends import BACKENDS, choose
from routetune.errors import ConfigError
from routetune.search import SEARCHES
from routetune.validation import checked

MODEL = {"model": "m.onnx"}
PLUGIN = "from routetune.plugin import BackendPlugin\nclass Plugin(BackendPlugin):\n"


@pytest.fixture
def install(tmp_path, monkeypatch):
    def forget():
        sys.modules.pop("theirs", None)
        BACKENDS.faults.clear()
        for registry in (BACKENDS, SEARCHES):
            vars(registry).pop("_entries", None)

    def installed(name, source, package="theirs"):
        (info := tmp_path / f"{package}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        entry = f"{name} = theirs:Plugin\n"
        groups = f"[routetune.backends]\n{entry}[routetune.searches]\n{entry}"
        (info / "entry_points.txt").write_text(groups)
        (tmp_path / "theirs.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        forget()

    yield installed
    forget()


@pytest.mark.parametrize(
    "source",
    ["import absent", "raise SystemExit(3)", "Plugin = 1", "(", PLUGIN + "    keys = ['rows']"],
)
def test_a_broken_plugin_stops_only_the_runs_that_use_it(install, source):
    install("broken", source)
    assert choose(checked(MODEL | {"search": "fast"}), gpus=0, cluster=False)[0] == "onnxruntime"
    for keys in ({"backend": "broken"}, {"rows": 1}):
        with pytest.raises(ConfigError, match="back end 'broken' of theirs does not load"):
            checked(MODEL | keys)
    with pytest.raises(ConfigError, match="search 'broken' of theirs does not load"):
        SEARCHES["broken"]


@pytest.mark.parametrize(
    ("offer", "chosen"),
    [("1, 'why'", "own"), ("-1, 'why'", "onnxruntime"), ("1 / 0", "onnxruntime")],
)
def test_auto_takes_the_highest_offer(install, offer, chosen):
    install("own", f"{PLUGIN}    offer = classmethod(lambda *_: ({offer}))")
    assert choose(MODEL, gpus=0, cluster=False)[0] == chosen


def test_a_key_follows_the_schema_of_the_back_end_in_use(install):
    install("own", PLUGIN + "    keys = {'launch': {'type': 'integer'}}")
    assert checked(MODEL | {"backend": "own", "launch": "3"})["launch"] == 3
    assert checked(MODEL | {"backend": "opencl", "launch": "rapid"})["launch"] == "rapid"


@pytest.mark.parametrize(("key", "name"), [("backend", "onnxruntime"), ("search", "fast")])
def test_a_name_that_two_packages_have_is_refused_where_it_is_used(install, key, name):
    install(name, PLUGIN + "    pass")
    assert checked(MODEL | {"backend": "tensorrt", "search": "full"})
    with pytest.raises(ConfigError, match=f"routetune and theirs each have a .* '{name}'"):
        choose(checked(MODEL | {key: name}), gpus=0, cluster=False)


@pytest.mark.parametrize(("key", "meant"), [("backend", "tensorrt"), ("search", "full")])
def test_an_unknown_name_is_refused(key, meant):
    with pytest.raises(ConfigError, match=f"Unknown .* Did you mean '{meant}'"):
        checked(MODEL | {key: meant + "x"})
    assert key not in checked(MODEL | {key: "null"})


def test_a_checkout_overrides_its_own_stale_metadata(install):
    install("renamed", "", package="routetune")
    assert " ".join(BACKENDS) == "cuda onnxruntime opencl openvino tensorrt tensorrt-rtx trtexec"


def test_looking_up_imports_nothing_heavy():
    code = (
        "import sys, routetune.plugin\n"
        "from routetune.backends import BACKENDS\n"
        "from routetune.search import SEARCHES\n"
        "assert [BACKENDS[name].needs_gpu for name in BACKENDS] and SEARCHES['auto'].uses_guide\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pandas", "onnx", "onnxruntime", "tensorrt", "pycuda"} & set(loaded)
