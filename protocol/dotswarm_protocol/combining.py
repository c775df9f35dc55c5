"""Network coding at a relay: the sum of several RESULT frames, which makes up for any one of them.

The sum is over GF(2), an exclusive or, so it cannot overflow. It covers whole frames as the relay
passed them on, signatures included, up to their checksums. Shorter frames count as ending in zeros.
"""

from .kinds import define

# The sum of `count` frames. `size` is the sum of their lengths, without checksums, likewise over
# GF(2). The tail names each frame by its checksum, and then has the sum of their other bytes.
COMBINATION = define(44, count="u8", size="u16")

MAX_FRAMES = 8  # In one sum.
