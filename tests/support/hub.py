"""A stand-in for GitHub, which executes a repository's workflows with act."""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from uv import find_uv_bin

from support import loopback_services
from support.loopback_services import ADDRESS
from support.repositories import git
from support.rig import FIXTURES

ACTIONS = FIXTURES / "github_actions"
REPOSITORY = "team/DeepSpeed"
ORIGIN = f"https://example.invalid/{REPOSITORY}"
_LABELS = ("ubuntu-latest", "ubuntu-24.04")


def on_loopback(hub, packages, *command):
    """The command line that gives a command loopback as its only network."""
    return ["unshare", "-rn", sys.executable, "-IS", loopback_services.__file__, hub, packages, *command]


@dataclass(frozen=True)
class Runners:
    """What all of the hub's runners share."""

    act: Path
    # Wheels and conda packages.
    packages: Path
    # Only the set-up uses it. A job has a cache of its own, in its DSCI_HOME.
    uv_cache: Path
    # With `python3` and `uv`, each in a folder of its own.
    programs: Path

    @classmethod
    def link_programs(cls, folder):
        for name, program in (("python3", os.path.realpath(sys.executable)), ("uv", find_uv_bin())):
            (folder / name).mkdir(parents=True)
            (folder / name / name).symlink_to(program)

    def variables(self):
        return {
            "PATH": f"{self.programs / 'python3'}:{os.defpath}",
            "LANG": "C.UTF-8",
            "FOLDER_OF_UV": self.programs / "uv",
            "UV_CACHE_DIR": self.uv_cache,
            "UV_DEFAULT_INDEX": f"{ADDRESS}/simple",
            "DSCI_CONDA_CHANNEL": f"{ADDRESS}/conda",
            "SMALL_TORCH": FIXTURES / "small_torch",
        }


@dataclass
class WorkflowRun:
    """What GitHub would show. Each field is keyed by a job's id."""

    log: str
    artifacts: Path
    # A job that was skipped has none. For a matrix it is the worst of its legs'.
    results: dict = field(default_factory=dict)
    summaries: dict = field(default_factory=lambda: defaultdict(str))
    annotations: dict = field(default_factory=lambda: defaultdict(list))

    def record(self, artifact):
        return json.loads((self.artifacts / artifact / "record.json").read_text())

    def keys(self, words):
        """The cache keys that follow these words in the log, less the run's number."""
        return set(re.findall(rf"{words} key: (\S+?)(?:-\d+-1)?$", self.log, re.MULTILINE))


class Hub:
    def __init__(self, folder, clone, runners):
        self.folder, self.clone, self.runners, self._runs = folder, clone, runners, 0
        self.repository = folder / "repository.git"
        git(clone, "init", "-q", "--bare", "-b", "master", self.repository)
        for setting in ("uploadpack.allowFilter", "uploadpack.allowAnySHA1InWant"):
            git(self.repository, "config", setting, "true")
        (folder / ".gitconfig").write_text(f'[url "{self.repository.as_uri()}"]\ninsteadOf = {ORIGIN}\n')
        (folder / "api.json").write_text(json.dumps({"issues": [], "sent": {}}))

    @property
    def api(self):
        return json.loads((self.folder / "api.json").read_text())

    def schedule(self, workflow, **variables):
        return self._run(workflow, "schedule", {}, "refs/heads/master", variables)

    def dispatch(self, workflow, **inputs):
        return self._run(workflow, "workflow_dispatch", {"inputs": inputs}, "refs/heads/master", {})

    def pull_request(self, workflow, **variables):
        """Of the clone's branch. As on GitHub, the run gets a merge of it into master."""
        base, head = git(self.clone, "rev-parse", "master", "HEAD").split()
        merge = git(self.clone, "commit-tree", "-m", "Merge", "-p", base, "-p", head, "HEAD^{tree}")
        request = {"base": {"sha": base, "ref": "master"}, "head": {"sha": head, "ref": "topic"}}
        event = {"number": 1, "pull_request": request}
        return self._run(workflow, "pull_request", event, "refs/pull/1/merge", variables, merge)

    def merge_queue(self, workflow, **variables):
        base, head = git(self.clone, "rev-parse", "master", "HEAD").split()
        ref = f"refs/heads/gh-readonly-queue/master/pr-1-{base}"
        group = {"base_sha": base, "head_sha": head, "base_ref": "refs/heads/master", "head_ref": ref}
        return self._run(workflow, "merge_group", {"merge_group": group}, ref, variables)

    def _run(self, workflow, name, event, ref, variables, commit="HEAD"):
        self._runs += 1
        commit = git(self.clone, "rev-parse", commit)
        for refspec in ("master:master", f"{commit}:{ref}"):
            git(self.clone, "push", "-qf", self.repository, refspec)
        event_file = self.folder / "event.json"
        event_file.write_text(json.dumps(event | {"ref": ref, "repository": {"default_branch": "master"}}))
        github = {"RUN_ID": self._runs, "REF": ref, "REPOSITORY": REPOSITORY}
        github |= {"API_URL": f"{ADDRESS}/api", "SERVER_URL": ADDRESS}
        context = {f"GITHUB_{key}": value for key, value in github.items()} | {"SHA_REF": commit}
        act = [
            *(self.runners.act, name, "--workflows", f".github/workflows/{workflow}.yml"),
            *("--eventpath", event_file, "--json", "--secret", "GITHUB_TOKEN=stand-in-token"),
            *("--no-cache-server", "--no-skip-checkout", "--action-offline-mode"),
            *("--container-daemon-socket", "-"),
            *(f"--platform={label}=-self-hosted" for label in _LABELS),
            *(f"--env={key}={value}" for key, value in context.items()),
            *(f"--local-repository={action}={ACTIONS / folder}" for action, folder in self._actions_used()),
        ]
        own = {
            "HOME": self.folder,
            "HUB": self.folder,
            "ORIGIN": ORIGIN,
            "STAND_INS": ACTIONS / "stand_ins.py",
        }
        env = self.runners.variables() | own | variables | {"ACT_DISABLE_VERSION_CHECK": 1}
        done = subprocess.run(
            list(map(str, on_loopback(self.folder, self.runners.packages, *act))),
            cwd=self.clone,
            env={key: str(value) for key, value in env.items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1200,
        )
        return _read_log(done.stdout, self.folder / "artifacts" / str(self._runs))

    def _actions_used(self):
        texts = "".join(file.read_text() for file in self.clone.glob(".github/**/*.yml"))
        used = re.findall(r"uses: ([\w-]+)/([\w-]+)\S*@(\w+)", texts)
        return {(f"{owner}/{name}@{pin}", name) for owner, name, pin in used}


def _read_log(output, artifacts):
    run, lines = WorkflowRun("", artifacts), []
    for line in output.splitlines():
        entry = json.loads(line) if line.startswith("{") else {"msg": line}
        job = entry.get("jobID", "")
        if not entry["msg"].startswith("LocalRepositoryCache"):
            lines.append(f"{job}| {entry['msg'].rstrip()}")
        if entry.get("jobResult") in ("success", "failure") and run.results.get(job) != "failure":
            run.results[job] = entry["jobResult"]
        elif entry.get("command") == "summary":
            run.summaries[job] += entry["content"]
        elif entry.get("command") in ("error", "warning"):
            # act's own reading goes wrong at the `::` in a test's id.
            run.annotations[job].append(entry["raw"].strip())
    run.log = "\n".join(lines)
    # pytest shows it if the test fails.
    print(run.log)
    return run
