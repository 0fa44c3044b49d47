"""What Slurm says about submitted jobs.

submitit would ask sacct, which answers only where the cluster keeps accounts. squeue works everywhere, and
remembers a job for some minutes after its end.
"""

import re
from dataclasses import dataclass, replace

from dsci.engine.core.shell import Command, Shell
from dsci.model.record import Cause

FORGOTTEN = "FORGOTTEN"
_ROW = re.compile(r"^(\d+(?:_\d+)?)\|(\w+)\|([^|]*)\|([^|]*)\|([^|\n]*)$", re.MULTILINE)
_REPEAT = "Repeat the run."
# The states in which Slurm has ended a job itself, with what to say and to do.
_CUT_SHORT = {
    "PREEMPTED": ("was preempted", "Repeat the run, or use a partition or a QOS that is not preempted."),
    "TIMEOUT": (
        "reached its time limit of {limit}",
        "Ask for more with --slurm time=MINUTES, or add --shards.",
    ),
    "NODE_FAIL": ("lost its node", _REPEAT),
    "BOOT_FAIL": ("got a node that did not start", _REPEAT),
    "OUT_OF_MEMORY": ("ran out of memory", "Ask for more, as in --slurm mem=64G."),
    "DEADLINE": ("could not finish by its deadline", _REPEAT),
    "CANCELLED": ("was cancelled from outside", _REPEAT),
}


@dataclass(frozen=True)
class QueueState:
    name: str = "SUBMITTED"
    # Why it waits.
    reason: str = ""
    node: str = ""
    limit: str = ""

    @property
    def is_over(self) -> bool:
        return self.name in (*_CUT_SHORT, "COMPLETED", "FAILED", FORGOTTEN)

    def __str__(self) -> str:
        if self.name == "PENDING":
            return f"waiting ({self.reason})" if self.reason not in ("", "None") else "waiting"
        # A job "fails" whenever a test does, and the report says more of that.
        name = "ended" if self.name in ("COMPLETED", "FAILED") else self.name.lower().replace("_", " ")
        return name + (f" on {self.node}" if self.node else "")

    def interruption(self, job: str) -> Cause | None:
        """Why the job may not count, whatever its own record says."""
        if self.name not in _CUT_SHORT:
            return None
        happened, cure = _CUT_SHORT[self.name]
        place = f" on {self.node}" if self.node else ""
        return Cause(f"Slurm job {job}{place} {happened.format(limit=self.limit)}.", cure)


def parse_states(listing: str) -> dict[str, QueueState]:
    return {job: QueueState(*rest) for job, *rest in _ROW.findall(listing)}


def current_states(shell: Shell, known: dict[str, QueueState]) -> dict[str, QueueState]:
    """`known` has the jobs of one submission. A controller that does not answer changes nothing."""
    submission = next(iter(known)).partition("_")[0]
    question = ["squeue", "--noheader", "--array", "--states=all", f"--jobs={submission}"]
    # These variables would filter the answer.
    unfiltered = {name: value for name, value in shell.variables.items() if not name.startswith("SQUEUE_")}
    answer = replace(shell, variables=unfiltered).attempt(
        Command([*question, "--format=%i|%T|%r|%N|%l"]), timeout=120, listed=False
    )
    if not answer.ok and "Invalid job id" not in answer.text:
        shell.log.tell(f"squeue {answer.outcome}, and will be asked again: {answer.text}")
        return known
    found = parse_states(answer.text)
    states = {}
    for job, before in known.items():
        state = before if before.is_over else found.get(job, QueueState(FORGOTTEN))
        # Slurm forgets the node of a job that lost it.
        states[job] = replace(state, node=state.node or before.node)
    return states
