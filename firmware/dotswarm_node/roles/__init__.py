"""The roles that a board can take, and the modules that only roles use.

A role serves one family of messages. The role `store` is the class `Store` in `store.py`, and so
on for each name in the protocol's `ROLES`. A board imports only the roles that its configuration
lists. Roles reach each other through `Node.role`, never by import.
"""
