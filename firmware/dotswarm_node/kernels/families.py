"""Loads a family of kernels: those that only one role or link needs, and other boards do not."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..interfaces import Kernels


def family(kernels: "Kernels", name: str) -> "Any":
    """Return the family called `name`, such as "sparse", in the version that suits `kernels`.

    That is the module `portable_NAME` or `viper_NAME`, unless `kernels` has an attribute of that
    name, as the emulator's do. "features" and "floats" also share `machine_features`, and "network"
    has `machine_network`.
    """
    make = "portable_" if kernels.NAME == "portable" else "viper_"
    if kernels.NAME == "machine" and name in ("features", "floats", "network"):
        make, name = "machine_", "features" if name == "floats" else name
    module = "dotswarm_node.kernels." + make + name
    return getattr(kernels, name, None) or __import__(module, None, None, (name,))
