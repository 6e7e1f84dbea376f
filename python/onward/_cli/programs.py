"""Handing the process over to another program."""

import os
import signal
import subprocess
import sys
from typing import NoReturn


def become(command: list[str]) -> NoReturn:
    if sys.platform != "win32":
        os.execv(command[0], command)
    # Windows' exec returns to the shell at once, and does not quote the arguments.
    with subprocess.Popen(command) as child:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        sys.exit(child.wait())
