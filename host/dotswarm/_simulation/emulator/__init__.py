"""The shipped firmware and master in virtual time. docs/fleets.md states what things cost."""
