"""The firmware of a dotswarm board."""

__version__ = "0.1.0"
