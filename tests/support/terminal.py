"""A job on a real terminal, with somebody at the keyboard."""

import os
import pty
import select
import subprocess
import time
from contextlib import suppress


def at_a_terminal(rig, command, answers=()):
    """Types each answer once its prompt has appeared. Gives the exit status and all that was shown."""
    screen, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    shown, waiting, answered = "", list(answers), 0
    with subprocess.Popen(command, cwd=rig.cwd, env=rig.environment(TERM="xterm"), **streams) as process:
        os.close(terminal)
        with suppress(OSError):
            while select.select([screen], [], [], 180)[0]:
                shown += os.read(screen, 4096).decode(errors="replace")
                if waiting and waiting[0][0] in shown[answered:]:
                    _, line, *pause = waiting.pop(0)
                    time.sleep(sum(pause))
                    answered = len(shown)
                    os.write(screen, f"{line}\n".encode())
            process.kill()
    os.close(screen)
    return process.returncode, shown
