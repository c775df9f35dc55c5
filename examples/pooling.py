"""Find each feature's maximum over 16 boards in three ways, and compare the air that they take."""

import numpy as np

import dotswarm

values = np.random.default_rng(0).integers(-128, 128, (16, 256), np.int8)

print("link     mode      values sent  air bytes")
for link in ("espnow", "slotted"):  # A real radio's framing, then the paper's ideal channel.
    with dotswarm.connect(f"emulator://?boards=16&link={link}") as fleet:
        for mode in ("gather", "overhear", "bitwise"):
            pooled = fleet.pool(values, mode)
            print(f"{link:7}  {mode:8}  {pooled.values_sent:11,}  {pooled.air_bytes:9,}")
            assert (pooled.max == values.max(axis=0)).all()
            assert (pooled.winners == values.argmax(axis=0)).all()
