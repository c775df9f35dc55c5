"""Networks on a fleet: compiling a graph to a program for the boards, and running it there."""
