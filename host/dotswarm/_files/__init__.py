"""Reading users' files, and writing results.

A text table passes through `text`, `splitting` (with `log_lines`), `grid`, `headers` and `sheets`.
Then `tables` makes a matrix of it, or `logs` a sensor's channels with their times.
"""
