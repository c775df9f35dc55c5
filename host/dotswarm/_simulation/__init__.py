"""Fleets without hardware: the emulator, and real MicroPython as child processes."""
