"""Local git repositories, which stand in for GitHub's."""

import os
import subprocess
from pathlib import Path
from textwrap import dedent


def git(folder, *arguments, **variables):
    settings = ("user.name=tests", "user.email=tests@example.invalid", "protocol.file.allow=always")
    command = ["git", *(f for setting in settings for f in ("-c", setting)), *map(str, arguments)]
    env = {**os.environ, **variables}
    return subprocess.run(
        command, cwd=folder, env=env, check=True, capture_output=True, text=True
    ).stdout.strip()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(dedent(text))


def commit(folder: Path, files=None, **variables):
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ".git").exists():
        git(folder, "init", "-q", "-b", "main")
    write(folder, files or {})
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", "Change", **variables)
    return git(folder, "rev-parse", "HEAD")


def git_settings(settings):
    """Variables that give every git these settings."""
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for index, (key, value) in enumerate(settings.items()):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return variables


def edit(path, old, new):
    """Keeps the modification time, which must not be what a build goes by."""
    before = path.stat()
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
