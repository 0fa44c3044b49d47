"""Where the processes of a hung test stand."""

import re
import shlex
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

_ANSWER_SECONDS = 3
_FRAMES_SHOWN = 8
_FRAME = re.compile(r'^  File "(.+)", line (\d+) in (.+)$', re.MULTILINE)
_PLUMBING = re.compile(
    r"/(_pytest|pluggy|pytest_forked|xdist|execnet|multiprocessing|dsci/payload)/|/runpy\.py$|^<"
)
_FATAL = re.compile(r"Fatal Python error: (.+)")
_HELPER = re.compile(r"multiprocessing\.(forkserver|resource_tracker)|preloading\.(stand_in|server)")


def is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def has_crashed(stack_file: Path) -> bool:
    return stack_file.exists() and bool(_FATAL.search(stack_file.read_text(errors="replace")))


def describe_processes(
    processes: Sequence[psutil.Process], dead: Sequence[int], names: Mapping[int, str], folder: Path
) -> str:
    """Each process with its innermost calls. The ranks come first."""
    asked = [process for process in processes if (folder / str(process.pid)).exists()]
    _ask_for_stacks(asked, folder)
    parts = []
    for pid in (*dead, *(process.pid for process in asked)):
        dump = (folder / str(pid)).read_text(errors="replace")
        name = names.get(pid, f"Process {pid}")
        if pid in dead:
            fatal = _FATAL.search(dump)
            parts.append(f"{name} died ({fatal[1] if fatal else 'killed, or it exited'}){_calls(dump)}")
        else:
            parts.append(f"{name} stood at{_calls(dump) or ' no Python call that it could show'}")
    parts.sort(key=lambda part: (not part.startswith("Rank"), part))
    for process in processes:
        with suppress(psutil.Error):
            command = shlex.join(process.cmdline())
            # Of a chain of wrappers, only the last does the work.
            if command and process not in asked and not (_HELPER.search(command) or process.children()):
                parts.append(f"Process {process.pid} ran {command[:200]}")
    return "\n".join(parts)


def _ask_for_stacks(processes: Sequence[psutil.Process], folder: Path) -> None:
    for process in processes:
        with suppress(psutil.Error):
            # The one that dsci_payload.testing.ranks answers. Only Linux has it, so it is no constant here.
            process.send_signal(signal.SIGRTMAX - 1)
    deadline = time.monotonic() + _ANSWER_SECONDS
    sizes: list[int] = []
    while time.monotonic() < deadline:
        time.sleep(0.1)
        before, sizes = sizes, [(folder / str(process.pid)).stat().st_size for process in processes]
        if all(sizes) and sizes == before:
            return


def _calls(dump: str) -> str:
    # faulthandler prints the main thread last, and each thread's innermost call first.
    main_thread = re.split(r"(?m)^(?:Current thread|Thread) 0x", dump)[-1]
    frames = _FRAME.findall(main_thread)
    own = [frame for frame in frames if not _PLUMBING.search(frame[0])]
    if frames and not own:
        return ": idle, with no work of the test's"
    lines = [f"\n  {file}:{line} in {function}" for file, line, function in own[:_FRAMES_SHOWN]]
    return f":{''.join(lines)}" if lines else ""
