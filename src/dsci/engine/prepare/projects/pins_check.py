"""The step after the last install: is what was asked for still what is there?"""

from packaging.specifiers import SpecifierSet

from dsci.engine.core.step import Description
from dsci.engine.prepare.packages.installer import ALWAYS_HELD
from dsci.engine.prepare.packages.inventory import take_inventory
from dsci.engine.prepare.packages.virtualenv import distributions
from dsci.engine.prepare.prepared import Check
from dsci.model.errors import Failure


class CheckPins(Check):
    name = "check pins"

    def perform(self) -> None:
        virtualenv = self.prepared.virtualenv
        for note in virtualenv.state.notes:
            self.shell.log.note(note)
        # A setup.py can install packages of its own.
        unchanged = virtualenv.state.listing == distributions(virtualenv.site_packages)
        packages = (virtualenv.inventory if unchanged else take_inventory(self.plan, self.shell)).packages
        held = (*ALWAYS_HELD, *dict(self.plan.options.versions))
        asked = {name: locked.version for name, locked in virtualenv.lock.items() if name in held}
        if self.plan.uses_host_torch:
            asked = {
                name: version for name, version in asked.items() if name in packages and packages[name].own
            }
            if packages["torch"].own:
                raise Failure(f"torch {packages['torch'].version} was installed over the host's.")
        for name, version in {**asked, **self.prepared.built}.items():
            found = packages[name].version if name in packages else ""
            if not found or not SpecifierSet(f"=={version}").contains(found, prereleases=True):
                raise Failure(f"{name} should be {version}, but it is {found or 'not installed'}.")
            self.shell.log.say(f"{name} {found}")

    def describe(self) -> Description:
        yield f"Compares the installed {', '.join(ALWAYS_HELD)} and companions with what was asked for."
