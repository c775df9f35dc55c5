"""`python -m dotswarm` is the `dotswarm` command."""

from ._cli import main

main()
