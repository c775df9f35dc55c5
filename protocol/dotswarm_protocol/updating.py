"""Updates over the link. docs/protocol.md describes the exchange, and docs/updates.md its use.

Each message carries a tag under the board's own update key, inside the fleet's signature. A tag is
the start of the HMAC-SHA256 of the message's kind, as one byte, and of what its declaration names.
"""

from .kinds import define

# Asks what a board runs. The REPLY's tail has its STATUS, the cause of any rollback, and their tag.
# But if this tail is the tag of that status's nonce, the board restarts instead: into an update, or
# out of one that is under way.
UPDATE = define(96, ticket="u32")
# Takes the next step of an update. The tail has a tag, and then the action's data. The tag is of
# the step before's tag, or at step 0 the nonce; the action, as one byte; and the data.
UPDATE_STEP = define(97, ticket="u32", step="u32", action="u8")

VERSION = 1
TAG_BYTES = 16
# VERSION, the phase, whether the board has a sensor's driver, its interpreter's `_mpy`, its free
# bytes of flash if it is RECEIVING, its firmware's build, and a nonce that it drew at boot.
STATUS = "<3B2I8s16s"
CAUSE_BYTES = 120

# The phases.
RUNNING = 0
RECEIVING = 1
ON_TRIAL = 2

# The actions while RECEIVING.
CREATE = 0  # The data is the path of a file, or with a final slash of a folder.
APPEND = 1  # The data is more of that file.
TRY = 2  # This and the next two restart the board, and so get no REPLY.
# The actions ON_TRIAL.
KEEP = 3
REJECT = 4  # The data is the cause, as text.

# An update is abandoned after so long without a step. The launcher has its own copy of these two.
PATIENCE_SECONDS = 120
FOLDER = "dotswarm_update"
