"""A paper's evaluation section: how codes fare as the fleet grows, and as delays get heavier.

It writes a CSV file and a figure for each into the current folder. For a paper, raise REPEAT to
1,000, and add n_jobs=-1.
"""

import numpy as np

import dotswarm

REPEAT = 20
X = np.random.default_rng(0).integers(-128, 128, (480, 64))
CODES = {"layered": "auto", "MDS": "mds", "two copies": "replication", "uncoded": "uncoded"}
LINK = "emulator://?latency=0.002&bandwidth=1e7"
STUDIES = {
    "size": [f"{LINK}&delay=exp:0.01&boards={count}" for count in (4, 8, 12)],
    "tails": {f"shape {k}": f"{LINK}&delay=pareto:0.004:{k}" for k in (4, 2, 1.2)},
}

for name, fleets in STUDIES.items():
    rows = dotswarm.sweep(X, CODES, fleets, REPEAT, output=f"{name}.csv", plot=f"{name}.pdf")
    print(f"\n{name:<24}{'median, ms':>22}{'mean over layered':>22}{'air, kB':>9}{'memory':>8}")
    for row in rows:
        median = [1000 * row[f"median{end}_s"] for end in ("", "_low", "_high")]
        print(
            f"{row['fleet'].rpartition('&')[2]:<12}{row['code']:<12}",
            "{:7.1f} ({:4.1f} to {:4.1f})".format(*median),
            "{ratio:6.2f} ({ratio_low:.2f} to {ratio_high:.2f})".format(**row),
            f"{row['air_bytes'] / 1000:7.1f} {row['storage']:6.1f}x",
        )
    assert all(row["ratio"] > 1 for row in rows if row["code"] == "uncoded")
