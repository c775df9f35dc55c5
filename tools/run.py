"""Runs `dotswarm` from the checkout: `python tools/run.py demo`."""

import sys

import environment

if __name__ == "__main__":
    environment.prepare(for_checks=False)
    environment.hand_over("-m", "dotswarm", *sys.argv[1:])
