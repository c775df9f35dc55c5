"""The format of a board's log of crashes and restarts: in RTC memory, in flash and on the wire.

A log is a header, and then entries, the newest first. This module has only constants, which the
firmware's compiler puts in their places, so no board loads it.
"""

import struct

VERSION = 1
# The CRC-32 of all that follows it, the version, the log's size in bytes, and the failures since
# the board last ran for long. Every version begins with the first three.
HEADER = "<IBHI"
HEADER_BYTES = struct.calcsize(HEADER)
CHECKED_AT = 4
# The cause, how often it came in a row, the board's figures when it last came, and the length of
# the text that follows. The figures are its uptime in seconds and its system's fewest free bytes,
# each -1 if it is not known.
ENTRY = "<BIiiH"
ENTRY_BYTES = struct.calcsize(ENTRY)

# The causes.
POWER_ON = 1
BROWN_OUT = 2
PANIC = 3
WATCHDOG = 4
CRASH = 5
BY_HAND = 6
UPDATE = 7
OTHER = 8
NOTE = 9  # No restart, but words that something left for the log.
MOST_POWER_ONS = 100  # In a row. Later ones are not counted.

# The layout of `machine.mem_backup()`. Its first bytes are left to the kernels' crash mark.
BACKUP_BYTES = 2048
NEXT_CAUSE_AT = 16  # What a reset by software would now mean, or 0 if that is already logged.
CAUSE_AT = 17  # Why the board last started.
FIGURES_AT = 20
FIGURES = "<ii"  # As in an entry, and kept up to date while the board runs.
LOG_AT = 28

PIECE_BYTES = 176  # So much of the log fits a REPLY in the smallest frame.
