"""The messages of pooling. `offer_tails` writes and reads the tail of an OFFER.

A key is an unsigned integer of 1, 2 or 4 bytes that sorts as the value that it stands for.
"""

from .kinds import define

# Gives a board keys to pool. The tail has those from feature `first` on, `width` bytes each.
VALUES = define(
    48,
    ticket="u32",
    data="u32",
    rank="u16",
    features="u16",
    frame_bytes="u16",
    first="u16",
    width="u8",
)
# Starts a round on the keys numbered `data`. The tail has a bit for each rank that is left out.
POOL = define(
    49,
    round="u32",
    data="u32",
    mode="u8",
    confirm="u8",
    passes="u8",
    boards="u16",
    signal_us="u32",
    step_us="u32",
    guard_us="u32",
)
# A blocking signal for one bit of the keys, counted from the top. The tail has a bit a feature.
# A signal that the host repeats, or a channel merges, has a second such map: of the collisions.
BLOCK = define(50, round="u32", bit="u8")
# Reports a board's keys for features from `first` to `end`, in the tail. The board has heard those
# that it leaves out beaten, except for `withheld` keys that it has sent before.
OFFER = define(51, round="u32", rank="u16", first="u16", end="u16", withheld="u16", form="u8")
# Asks a board to report again, from feature `first` on.
POLL = define(52, round="u32", data="u32", first="u16")

MAX_FEATURES = 1024  # In one round. A bit for each fits the smallest frame.
MAX_BOARDS = 1024  # A bit for each fits the smallest frame.
KEY_WIDTHS = 1, 2, 4

# How a round is run.
GATHER = 0
OVERHEAR = 1
BITWISE = 2

# The `withheld` of an offer that makes no claim about the features that it leaves out.
PARTIAL = 0xFFFF

# An offer's `form` says what precedes its keys: nothing, a bit a feature, or each key's feature.
ALL = 0
BITMAP = 1
LIST = 2
