"""`python -m dotswarm` is the `dotswarm` command."""

from .cli import main

main()
