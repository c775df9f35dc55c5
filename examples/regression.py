"""Fit a ridge regression by coded gradients while a board dies, and check the coefficients."""

import numpy as np

import dotswarm

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 4))
y = X @ [3, -2, 0, 0.5] + rng.normal(size=400)

with dotswarm.connect("emulator://?boards=8&dead=2") as fleet:
    model = dotswarm.Ridge(alpha=10, fit_intercept=False).fit(X, y, fleet)

closed_form = np.linalg.solve(X.T @ X + 10 * np.eye(4), X.T @ y)
print("From the boards:", model.coef_.round(3))
print("Closed form:    ", closed_form.round(3))
print(f"R² = {model.score(X, y):.3f}")
assert np.allclose(model.coef_, closed_form, atol=1e-3)
