"""Runs nox, invoke and dsci in a fork of a Python that has already imported them.

Imports take most of a short run, and the tests make hundreds of runs. A fork is still a process of its
own, with the real script, arguments, folder, variables and exit status. A test that sends signals, or needs
a pipe or a terminal, starts the program itself.
"""

import gc
import importlib
import json
import multiprocessing
import os
import pkgutil
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from collections import deque
from pathlib import Path

PROGRAMS = Path(sys.executable).parent
_PRELOADED = {str(PROGRAMS / name) for name in ("nox", "invoke", "dsci")}
_READ_AT_START = re.compile(r"PYTHON.*|LC_.*|LANG.*|LD_.*")
# Forks share their parent's order of sets. Taking turns shows a cache key or a shard that depends on it.
_SERVERS = 2
_idle_servers = deque()


def run(command, cwd, env, *, merged=False, timeout=1200):
    """Like `subprocess.run`, with no input. With `merged`, `stdout` has the errors too."""
    command = [str(word) for word in command]
    script = shutil.which(command[0], path=env.get("PATH"))
    needs_new_python = any(_READ_AT_START.fullmatch(name) for name, _ in env.items() - os.environ.items())
    if script not in _PRELOADED or needs_new_python:
        errors = subprocess.STDOUT if merged else subprocess.PIPE
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": errors}
        return subprocess.run(command, cwd=cwd, env=env, text=True, timeout=timeout, **streams)
    with tempfile.NamedTemporaryFile("r") as output, tempfile.NamedTemporaryFile("r") as errors:
        streams = [os.devnull, output.name, output.name if merged else errors.name]
        status = _ask_a_server([[script, *command[1:]], os.path.abspath(cwd), env, streams, timeout])
        return subprocess.CompletedProcess(command, status, output.read(), errors.read())


def _ask_a_server(request):
    server = _idle_servers.popleft() if len(_idle_servers) >= _SERVERS else _start_server()
    print(json.dumps(request), file=server.stdin, flush=True)
    status = int(server.stdout.readline())
    _idle_servers.append(server)
    return status


def _start_server():
    """It ends when its input closes, and so with pytest."""
    command = [sys.executable, "-m", __name__]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, cwd=Path(__file__).parents[1], text=True, **pipes)


def _serve():
    _import_everything()
    _fill_caches()
    gc.freeze()
    for request in sys.stdin:
        *arguments, timeout = json.loads(request)
        child = multiprocessing.get_context("fork").Process(target=_become, args=arguments)
        child.start()
        child.join(timeout)
        child.kill()
        child.join()
        print(child.exitcode, flush=True)


def _import_everything():
    for package in ("nox", "dsci"):
        for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
            # These do their work on import, or belong to the job's Python.
            if not re.search(r"payload|noxfile|__main__|tox", module.name):
                importlib.import_module(module.name)


def _fill_caches():
    """Each fork would otherwise ask uv for its version, and compile the report's templates."""
    from nox.virtualenv import find_uv

    from dsci.report.html import page_templates

    find_uv()
    for name in page_templates().list_templates():
        page_templates().get_template(name)


def _become(arguments, cwd, env, streams):
    for number, file in enumerate(streams):
        descriptor = os.open(file, os.O_RDWR | os.O_APPEND)
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv, sys.path[0] = arguments, str(PROGRAMS)
    # tempfile reads TMPDIR only once.
    tempfile.tempdir = None
    runpy.run_path(arguments[0], run_name="__main__")


if __name__ == "__main__":
    _serve()
