"""The roles that a user may give a board."""

from collections.abc import Iterable

# Each role, with the roles that it needs. A role is listed after those.
ROLES = {
    "relay": (),  # First, so that no board waits for its own work.
    "combiner": ("relay",),
    "store": (),
    "storage": ("store",),
    "products": ("store",),
    "sparse": ("store", "products"),
    "slices": ("store", "products"),
    "faults": ("store", "products", "slices"),
    "mixer": ("store", "products"),
    "chooser": ("store", "products", "mixer"),
    "gradients": ("store", "products"),
    "pooling": (),
    "encoder": ("store", "pooling"),
    "trainer": ("store", "pooling", "encoder"),
    "alarms": ("store", "pooling", "encoder"),
    "sensors": ("store", "pooling", "encoder", "alarms"),
    "network": ("store", "storage"),  # After `sensors`, whose next sample bounds its steps.
}
DEFAULT_ROLES = ("storage", "products", "encoder")
# What a simulated fleet's `all` stands for. The two others change how a board does the same work.
USUAL_ROLES = tuple(role for role in ROLES if role not in ("combiner", "chooser"))


def roles_for(wanted: Iterable[str]) -> list[str]:
    """Return the `wanted` roles and those that they depend on, in the order a board loads them."""
    needed = {role for one in wanted for role in (one, *ROLES.get(one, ()))}
    return [role for role in ROLES if role in needed]
