"""Updates over the link, for a board that has an update key.

This is no role, since a role's class and modules would take 2 kB of heap for good. At boot, `setup`
works out the board's answers, and only `switch` stays to give them. The `launcher` starts the boots
of an update, and only in those is the `installer` loaded.
"""
