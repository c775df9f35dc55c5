"""The shipped firmware and master in virtual time. docs/emulator.md states what things cost."""
