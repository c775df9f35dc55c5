"""The roles that a user may give a board."""

from collections.abc import Iterable

# Each comes after those that it needs.
ROLES = {
    "relay": (),  # First, so that no board waits for its own work.
    "store": (),
    "storage": ("store",),
    "products": ("store",),
    "sparse": ("store", "products"),
    "slices": ("store", "products"),
    "faults": ("store", "products", "slices"),
    "mixer": ("store", "products"),
    "gradients": ("store", "products"),
    "pooling": (),
    "encoder": ("store", "pooling"),
    "trainer": ("store", "pooling", "encoder"),
    "sensors": ("store", "pooling", "encoder"),
}
DEFAULT_ROLES = ("storage", "products", "encoder")


def roles_for(wanted: Iterable[str]) -> list[str]:
    """Add the roles that these need, and put all in the order in which a board must load them."""
    needed = {role for one in wanted for role in (one, *ROLES.get(one, ()))}
    return [role for role in ROLES if role in needed]
