"""The firmware of a dotswarm board.

`board` runs the main loop, which passes frames between one of the `links` and the `node`. The node
hands each message to one of the `roles`, whose inner loops are `kernels`. `startup` builds them
all.
"""

__version__ = "0.1.0"
