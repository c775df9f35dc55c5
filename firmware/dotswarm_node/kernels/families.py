"""The kernels that only one role needs, and that a board without it never loads."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..interfaces import Kernels


def family(kernels: "Kernels", name: str) -> "Any":
    """Return a role's kernels, of the same make as those that passed the self-test."""
    make = "portable_" if kernels.NAME == "portable" else "viper_"
    module = "dotswarm_node.kernels." + make + name
    return getattr(kernels, name, None) or __import__(module, None, None, (name,))
