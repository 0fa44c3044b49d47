"""`invoke check`."""

from pathlib import Path

from invoke.context import Context
from invoke.tasks import task

from dsci.commands.errors import CANCELLED, plain_errors
from dsci.project.project import Project


@task(
    auto_shortflags=False,
    help={
        "base": "The branch to go into. Default: upstream's or origin's master.",
        "budget": "The seconds for tests. Default: 60.",
        "dry_run": "Print what it would do about each check.",
        "offline": "Use no network, and fetch no map.",
        "wheelhouse": "Also install from this folder.",
        "torch": "cpu for torch's CPU build, or host for the torch of this Python.",
    },
)
def check(
    context: Context,
    base: str = "",
    budget: str = "",
    dry_run: bool = False,
    offline: bool = False,
    wheelhouse: str = "",
    torch: str = "",
) -> None:
    """Before a push: run what GitHub would check for this branch, with a minute for tests."""
    from dsci.commands.check import check as run_check

    valued = {"--base": base, "--budget": budget, "--wheelhouse": wheelhouse, "--torch": torch}
    switches = {"--dry-run": dry_run or context.config.run.dry, "--offline": offline}
    arguments = [f"{flag}={value}" for flag, value in valued.items() if value]
    try:
        with plain_errors():
            status = run_check(Project.find(Path.cwd()), [*arguments, *filter(switches.get, switches)])
    except KeyboardInterrupt:
        status = CANCELLED
    if status:
        raise SystemExit(status)
