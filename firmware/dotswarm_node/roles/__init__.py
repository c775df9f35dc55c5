"""The roles that a board can take, and the modules that only roles use.

A role serves one family of messages. The role `store` is the class `Store` in `store.py`, and so
on for each name in the protocol's `ROLES`. A board imports only the roles that its configuration
lists. Roles reach each other through `Node.role`, never by import.

Long work is done in steps, between which the board serves its link. A job, a batch of samples and a
window all use the board's one buffer of vectors. So each has a number, the newest takes the buffer
(`Memory.vectors_for`), and a role that finds a newer number there abandons its work.
"""
