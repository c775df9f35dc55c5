"""With this folder on PYTHONPATH, a child process such as esptool sees the rig's USB ports."""

import os
from pathlib import Path

from rig import ports

ports.attach(Path(os.environ[ports.FOLDER_VARIABLE]))
