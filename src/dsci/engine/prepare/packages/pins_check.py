"""After the last install: is what was asked for still what is there?"""

from collections.abc import Iterator, Mapping

from packaging.specifiers import SpecifierSet

from dsci.engine.core.plan import Plan
from dsci.engine.prepare.packages.inventory import take_inventory
from dsci.engine.prepare.packages.satisfy import PRINCIPALS
from dsci.engine.prepare.packages.virtualenv import Environment
from dsci.model.errors import Failure


def preview(plan: Plan) -> Iterator[str]:
    yield f"Compares the installed {', '.join(PRINCIPALS)} and companions with what was asked for."


def check_pins(environment: Environment, built: Mapping[str, str]) -> None:
    """`built` has the version of each distribution that this run built from source."""
    run = environment.run
    if environment.changed_behind_its_back():
        environment.state.inventory = take_inventory(run)
    packages = environment.inventory.packages
    asked = {name: locked.version for name, locked in environment.lock.items() if name in PRINCIPALS}
    if run.plan.uses_host_torch:
        asked = {name: version for name, version in asked.items() if name in packages and packages[name].own}
        if packages["torch"].own:
            raise Failure(f"torch {packages['torch'].version} was installed over the host's.")
    for name, version in (asked | dict(built)).items():
        found = environment.version(name)
        if not found or not SpecifierSet(f"=={version}").contains(found, prereleases=True):
            raise Failure(f"{name} should be {version}, but it is {found or 'not installed'}.")
        run.say(f"{name} {found}")
