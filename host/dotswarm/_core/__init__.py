"""The host's side of the protocol, which every feature builds on and which knows no feature.

A feature's call takes its turn through a `Session`, and runs tasks. A `Task` is one exchange with
the boards. The `Master` hands frames and the time to the running tasks, and collects the frames
that they send. Neither does I/O or reads a clock: a `Backend` does that, on a real link or in the
emulator.
"""
