"""Stop a product early, and compare the error that it reports with the true one."""

import numpy as np

import dotswarm

rng = np.random.default_rng(0)
X, w = rng.integers(-128, 128, (2000, 64)), rng.integers(-128, 128, 64)


def rms(values):
    return np.sqrt(np.mean(np.square(values, dtype=float)))


with dotswarm.connect("emulator://?boards=8&link=ideal") as fleet:
    A = fleet.load(X)
    full_time, scale = A.compute(w).elapsed, rms(X @ w)
    print("share of the time  exact rows  reported error  true error")
    for share in (0.25, 0.5, 0.75, 1.5):
        result = A.compute(w, deadline=share * full_time)
        reported, true = rms(result.stderr) / scale, rms(result.y - X @ w) / scale
        print(f"{share:17.0%}  {result.exact.mean():10.0%}  {reported:14.2f}  {true:10.2f}")
        assert (result.y == X @ w)[result.exact].all()
        assert abs(reported - true) < 0.1
