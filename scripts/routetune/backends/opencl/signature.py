"""Compares the config's arguments with the parameters of the compiled kernel."""

import re
from typing import Any

import pyopencl as cl

from routetune.backends.kernel.description import Kernel
from routetune.errors import RouteError

_WIDTHS = {"char": 8, "short": 16, "int": 32, "long": 64}
_TYPES = {
    **{"half": "float16", "float": "float32", "double": "float64"},
    **{sign + name: f"{sign}int{bits}" for name, bits in _WIDTHS.items() for sign in ("", "u")},
}
_KINDS = {
    cl.kernel_arg_address_qualifier.LOCAL: "local",
    cl.kernel_arg_address_qualifier.PRIVATE: "scalar",
}


def check_signature(compiled: Any, kernel: Kernel) -> None:
    """OpenCL itself takes any bytes of the right length, such as an int for a float."""
    if compiled.num_args != len(kernel.arguments):
        raise RouteError(
            f"{kernel.entry} takes {compiled.num_args} arguments, "
            f"but kernel.arguments lists {len(kernel.arguments)}."
        )
    for place, one in enumerate(kernel.arguments):
        try:
            space = compiled.get_arg_info(place, cl.kernel_arg_info.ADDRESS_QUALIFIER)
            written = compiled.get_arg_info(place, cl.kernel_arg_info.TYPE_NAME)
        except cl.Error:
            return  # a driver need not keep this
        kind = _KINDS.get(space, "array")
        # A typedef or a struct may be anything, and bfloat16 travels as some other type.
        type_ = _TYPES.get(re.sub(r"[0-9]*\*?$", "", written), one.type)
        if kind != one.kind or one.type not in (type_, "bfloat16"):
            raise RouteError(
                f"Argument {place + 1} of {kernel.entry} is {written} ({kind}), "
                f"but kernel.arguments has '{one.name}' there, as {one.type} ({one.kind})."
            )
