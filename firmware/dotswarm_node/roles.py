"""The roles that a board can take. Each is imported only if asked for, to spare the heap."""

from dotswarm_protocol.messages import ROLES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .interfaces import RoleClass

DEFAULT = ["store", "storage", "products", "pooling", "encoder"]


def load(names: "list[str]") -> "list[RoleClass]":
    """A role is the class of its name, in the module of its name."""
    classes = []
    for name in names:
        if name not in ROLES:
            raise ValueError("unknown role: " + name)
        module = __import__("dotswarm_node." + name, None, None, (name,))
        classes.append(getattr(module, name[0].upper() + name[1:]))
    return classes
