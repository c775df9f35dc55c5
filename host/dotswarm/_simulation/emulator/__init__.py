"""The emulator: the shipped firmware and master, in virtual time. docs/fleets.md has its costs."""
