"""The host's side of the protocol: frames and the time go in, frames and events come out.

Nothing here does I/O or reads a clock, so real links and the emulator drive the same code.
"""
