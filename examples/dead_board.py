"""Kill boards one after another, and get NumPy's product every time."""

import numpy as np

import dotswarm

rng = np.random.default_rng(0)
X = rng.integers(-128, 128, (1000, 64))

with dotswarm.connect("emulator://?boards=8") as fleet:
    A = fleet.load(X)
    print(f"The code survives any {A.survives} dead boards. With more, a product may wait out")
    print("the fleet's timeout, and the host then codes the matrix anew on those that are left.")
    print("dead boards  emulated ms  wrong rows")
    for dead in range(5):
        if dead:
            fleet.faults.kill(dead)
        w = rng.integers(-128, 128, 64)
        result = A.compute(w)
        wrong = np.count_nonzero(result.y != X @ w)
        print(f"{dead:11}  {1000 * result.elapsed:11.1f}  {wrong:10}")
        assert wrong == 0
