"""Stream a board's samples within an error bound, and count the bytes that each bound takes."""

import tempfile
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

import dotswarm

rng = np.random.default_rng(0)
celsius = (21 + 2 * np.sin(np.arange(2000) / 150) + rng.normal(0, 0.02, 2000)).astype(np.float32)

with tempfile.TemporaryDirectory() as folder:
    recording = Path(folder, "temperature.npy")  # The emulated board plays it as its sensor.
    np.save(recording, celsius[:, None])
    url = "emulator://?" + urlencode({"boards": 1, "replay": recording})

    print("error bound  largest error  bytes a sample, with headers")
    for bound in (0, 0.001, 0.01, 0.1):
        with dotswarm.connect(url) as fleet:
            windows = dotswarm.telemetry(fleet, rate=100, window=500, error=bound)
            received = np.concatenate([window.values[:, 0] for window in windows])
            size = fleet.traffic.bytes_received / len(celsius)
        error = np.abs(received - celsius).max()
        print(f"{bound:11}  {error:13.4f}  {size:28.2f}")
        assert error <= bound
