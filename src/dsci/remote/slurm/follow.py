"""Showing the queue's state and the jobs' output until they end."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from dsci.engine.core.shell import Shell
from dsci.remote.handover import LAST_LINE
from dsci.remote.merge_records import RunPart
from dsci.remote.slurm.queue import QueueState, current_states

_GLANCE_SECONDS = 0.25
# Administrators frown on programs that ask the controller every second.
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 15
_CHATTER = "submitit INFO"


@dataclass
class Submitted:
    id: str
    part: RunPart
    output: Path
    state: QueueState = field(default_factory=QueueState)
    shown_bytes: int = 0

    @property
    def title(self) -> str:
        shard = self.part.shard
        return f"{self.id} (shard {shard[0]}/{shard[1]})" if shard else self.id

    def new_lines(self) -> list[str]:
        """Those that the job has written since the last call."""
        if not self.output.exists():
            return []
        with self.output.open("rb") as stream:
            stream.seek(self.shown_bytes)
            written = stream.read()
        whole = written if self.state.is_over else written[: written.rfind(b"\n") + 1]
        self.shown_bytes += len(whole)
        return [line for line in whole.decode(errors="replace").splitlines() if line]


def follow(shell: Shell, jobs: list[Submitted], patience: float = float("inf")) -> None:
    began = next_question = time.monotonic()
    pause = _FIRST_PAUSE_SECONDS
    while not all(job.state.is_over for job in jobs) and time.monotonic() - began < patience:
        time.sleep(_GLANCE_SECONDS)
        if time.monotonic() >= next_question:
            _show_states(shell, jobs)
            pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)
            next_question = time.monotonic() + pause
        for job in jobs:
            shard = job.part.shard
            for line in job.new_lines():
                if line == LAST_LINE:
                    pause, next_question = _FIRST_PAUSE_SECONDS, 0.0
                elif not line.startswith(_CHATTER):
                    shell.log.tell(f"[{shard[0]}/{shard[1]}] {line}" if shard else line)


def _show_states(shell: Shell, jobs: list[Submitted]) -> None:
    states = current_states(shell, {job.id: job.state for job in jobs})
    for job in jobs:
        before, job.state = job.state, states[job.id]
        if str(job.state) != str(before) and job.state.name != "COMPLETING":
            shell.log.tell(f"Slurm job {job.title}: {job.state}")
