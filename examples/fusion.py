"""Tell which of three machine parts is faulty, from boards that each feel only their own part."""

import numpy as np

import dotswarm

rng = np.random.default_rng(0)
parts = ["motor", "gearbox", "pump"]
state = rng.choice(["healthy", *parts], 800)
# A view is one board's features. A fault raises those of the board on that part.
views = [rng.normal(size=(800, 6)) + 2 * (state == part)[:, None] for part in parts]
train, test = [view[:600] for view in views], [view[600:] for view in views]

model = dotswarm.FusionClassifier(embedding=8, hidden=(16,), head=(16,), steps=400)
model.fit(train, state[:600])

alone = []
for part in parts:
    only = [view if other == part else None for other, view in zip(parts, test, strict=True)]
    alone.append(model.score(only, state[600:]))
    print(f"Accuracy from the {part}'s board alone: {alone[-1]:.0%}")

with dotswarm.connect("emulator://?boards=3&link=espnow") as fleet:
    together = model.score(test, state[600:], fleet)
print(f"Accuracy from all three, with the encoders on the boards: {together:.0%}")
assert together > 0.9 > max(alone)
