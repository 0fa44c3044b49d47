"""Looks up rows of the table of patches in a real Python. It is also the script that this Python runs."""

import os
import subprocess
import sys


def missing_names(python, names, cwd=None, **variables):
    """The rows among `names` that this Python lacks."""
    from dsci.host.package_data import PAYLOAD

    path = os.pathsep.join(map(str, filter(None, (PAYLOAD, cwd))))
    variables = {**os.environ, "PYTHONPATH": path, **variables}
    done = subprocess.run([python, __file__, *names], cwd=cwd, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [line.removeprefix("missing ") for line in done.stdout.splitlines() if line.startswith("missing ")]


def _instance_for(name):
    """Some attributes exist only on an instance of the row's class."""
    import multiprocessing

    if name.endswith(("BaseProcess._target", "BaseProcess._config")):
        return multiprocessing.Process()
    if name.endswith(("Node._nodeid", "Function._request", "Function._fixtureinfo")):
        import pytest
        from _pytest.config import _prepareconfig
        from _pytest.fixtures import FixtureManager

        session = pytest.Session.from_config(_prepareconfig([]))
        session._fixturemanager = FixtureManager(session)
        return pytest.Function.from_parent(session, name="test", callobj=lambda: None)
    return None


if __name__ == "__main__":
    # This folder has modules of its own, such as `upstream`.
    del sys.path[0]
    import setuptools  # noqa: F401  It provides distutils.
    from dsci_payload import patches

    patches.report_missing = lambda name: print("missing", name)
    for name in sys.argv[1:]:
        patches.find(name, _instance_for(name))
