import json
import os
import weakref

from fake_gpu import Strict, gpu, require

from tensorrt._common import (
    RELEASE,
    VERSION,
    BuilderFlag,
    MemoryPoolType,
    ProfilingVerbosity,
    TilingOptimizationLevel,
    fail,
    register,
)

KNOBS = {
    "-fuse": (["on", "off"], "on", "Fuses pointwise layers."),
    "-tile": (["0", "1", "2"], "0", "Picks a tile size."),
    "-crash": (["on", "off"], "off", "Fails the build."),
}


class IBuilderConfig(Strict):
    avg_timing_iterations = 1
    builder_optimization_level = 3
    max_aux_streams = -1
    profiling_verbosity = ProfilingVerbosity.LAYER_NAMES_ONLY

    def __init__(self):
        self._flags = {BuilderFlag.TF32}
        self._pools = {MemoryPoolType.WORKSPACE: gpu.total_bytes}
        self._profiles = []
        self._cache = None

    def __setattr__(self, name, value):
        if not name.startswith("_") and type(value) is not type(getattr(self, name)):
            raise TypeError(f"incompatible function arguments: {name} = {value!r}")
        super().__setattr__(name, value)

    if RELEASE >= (10, 8):
        tiling_optimization_level = TilingOptimizationLevel.NONE

    if RELEASE >= (11, 1):
        build_route = ""

        @property
        def all_build_routes(self):
            options = [
                {
                    "option": name,
                    "allowed_values": f"{name}=[{'|'.join(values)}]",
                    "default_value": default,
                    "help": text,
                }
                for name, (values, default, text) in KNOBS.items()
            ]
            return json.dumps({"tuner_version": "0.1.0", "tuner_options": options})

    def clear_flag(self, flag):
        self._flags.discard(BuilderFlag(flag))

    def get_flag(self, flag):
        return BuilderFlag(flag) in self._flags

    def set_memory_pool_limit(self, pool, pool_size):
        self._pools[MemoryPoolType(pool)] = pool_size

    def get_memory_pool_limit(self, pool):
        return self._pools[pool]

    def create_timing_cache(self, serialized_timing_cache):
        return ITimingCache(serialized_timing_cache)

    def set_timing_cache(self, cache, ignore_mismatch):
        if cache._content["made_for"] != [VERSION, gpu.name] and not ignore_mismatch:
            return fail("Timing cache header mismatch.", False)
        self._cache = weakref.ref(cache)
        return True

    def add_optimization_profile(self, profile):
        for low, usual, high in (profile._shapes | profile._values).values():
            if not all(a <= b <= c for a, b, c in zip(low, usual, high, strict=True)):
                return fail("The profile needs min <= opt <= max.", -1)
        self._profiles.append(profile)
        return len(self._profiles) - 1


class ITimingCache(Strict):
    def __init__(self, serialized):
        self._content = json.loads(serialized) if serialized else {"made_for": [VERSION, gpu.name]}

    def serialize(self):
        return memoryview(json.dumps(self._content).encode())


class IOptimizationProfile(Strict):
    def __init__(self):
        self._shapes, self._values = {}, {}

    def set_shape(self, input, min, opt, max):
        self._shapes[input] = [list(min), list(opt), list(max)]

    def set_shape_input(self, input, min, opt, max):
        require(all(type(value) is int for value in (*min, *opt, *max)), "values are no ints")
        self._values[input] = [min, opt, max]


class ITensor(Strict):
    name = shape = is_shape_tensor = None

    def __init__(self, port):
        self.name, self.shape, self.is_shape_tensor = port.name, port.dims, port.on_host


class INetworkDefinition(Strict):
    _model = None

    @property
    def num_inputs(self):
        return len(self._model.inputs)

    def get_input(self, index):
        return ITensor(list(self._model.inputs.values())[index])

    @property
    def num_outputs(self):
        return len(self._model.outputs)

    def get_output(self, index):
        return ITensor(list(self._model.outputs.values())[index])


class OnnxParser(Strict):
    def __init__(self, network, logger):
        register(logger)
        self._network, self._errors = network, []

    def parse_from_file(self, model):
        if type(model) is not str:
            raise TypeError("incompatible function arguments")
        import onnx

        from tensorrt._model import Model

        try:
            parsed = Model(onnx.load(model))
        except Exception as error:
            return fail(f"Failed to parse {model}: {error}", False)
        if fault := parsed.fault():
            self._errors.append(fault)
            return False
        self._network._model, self._network._parser = parsed, weakref.ref(self)
        return True

    @property
    def num_errors(self):
        return len(self._errors)

    def get_error(self, index):
        return self._errors[index]


class Builder(Strict):
    def __init__(self, logger):
        register(logger)
        require(gpu.contexts, "TensorRT was used before the driver was checked")

    def create_builder_config(self):
        return IBuilderConfig()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def create_network(self, flags):
        require(flags == (1 if RELEASE < (11, 0) else 0), "not this version's strong typing")
        return INetworkDefinition()

    def build_serialized_network(self, network, config):
        require(network._parser(), "the parser, which owns the weights, is gone")
        if gpu.lost:
            return fail("Cuda Runtime (unspecified launch failure)")
        route = {name: default for name, (_, default, _) in KNOBS.items()}
        for token in getattr(config, "build_route", "").split():
            name, _, value = token.partition("=")
            if name not in KNOBS:
                return fail(f"Unknown knob {name} in the build route.")
            if value in KNOBS[name][0]:
                route[name] = value
            else:
                os.write(2, f"{token}: invalid compilation option, ignored\n".encode())
        if route["-crash"] == "on":
            return fail("Internal Error (no implementation with -crash=on)")
        profile = config._profiles[0] if config._profiles else IOptimizationProfile()
        for name, port in network._model.inputs.items():
            if (-1 in port.dims) != (name in profile._shapes):
                return fail(f"The profile does not fit the shape of {name}.")
            if port.on_host != (name in profile._values):
                return fail(f"The profile does not fit the values of {name}.")
        content = network._model.proto.SerializeToString()
        require(config._cache is None or config._cache(), "the timing cache is gone")
        timed = config._cache()._content if config._cache else {}
        header = {
            # Timing picks other kernels in each build, unless the cache has them.
            "kernels": timed.setdefault("kernels", os.urandom(8).hex()),
            "made_for": [VERSION, gpu.name],
            "size": len(content),
            "route": route,
            "shapes": profile._shapes,
            "values": profile._values,
            "detailed": config.profiling_verbosity is ProfilingVerbosity.DETAILED,
        }
        return memoryview(json.dumps(header).encode() + b"\n" + content)
