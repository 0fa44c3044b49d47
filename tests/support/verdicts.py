"""Reading a run's tests, and pasting the commands of its report."""

import shlex
from xml.etree import ElementTree

PLAIN = ("mini_tests", "--phase", "plain")
# The miniature is built for the CPU, so its distributed tests need this.
TWO_RANKS = ("--accelerator", "cpu", "--ranks", "2")


def cases(result, phase):
    root = ElementTree.parse(result.folder / result.phases[phase]["junit"])
    return {case.get("name"): case for case in root.iter("testcase")}


def outcomes(result, phase):
    tags = {name: {child.tag for child in case} for name, case in cases(result, phase).items()}
    return {
        name: "failed" if "failure" in found else "skipped" if "skipped" in found else "passed"
        for name, found in tags.items()
    }


def paste(rig, command):
    _nox, _flag, job, _dashes, *options = shlex.split(command)
    return rig.run(job, *options)


def edited_job(rig, folder, changes):
    """The variable that replaces mini_tests with an edited copy."""
    text = (rig.variables["DSCI_SESSIONS"] / "mini_tests.py").read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    folder.mkdir(exist_ok=True)
    (folder / "mini_tests.py").write_text(text)
    return {"DSCI_SESSIONS": folder}
