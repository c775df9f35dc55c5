"""The roles that a board can take. Each is imported only if asked for, to spare the heap."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .interfaces import RoleClass

# A role's module, and its class.
ROLES = {
    "store": "Store",
    "products": "Products",
    "sparse": "Sparse",
    "slices": "Slices",
    "faults": "Faults",
    "pooling": "Pooling",
    "encoder": "Encoder",
    "trainer": "Trainer",
    "sensors": "Sensors",
    "gateway": "Gateway",
}
DEFAULT = ["store", "products", "pooling", "encoder"]


def load(names: "list[str]") -> "list[RoleClass]":
    classes = []
    for name in names:
        if name not in ROLES:
            raise ValueError("unknown role: " + name)
        module = __import__("dotswarm_node." + name, None, None, (ROLES[name],))
        classes.append(getattr(module, ROLES[name]))
    return classes
