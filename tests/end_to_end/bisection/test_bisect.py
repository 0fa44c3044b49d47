"""`dsci bisect` from end to end. Most use a job of one command, whose trials take a moment."""

import json
import shutil
import signal
import subprocess
from dataclasses import replace

import pytest
from support.network import mirror
from support.own_jobs import add_job
from support.repositories import commit, edit, git, write
from support.rig import PROGRAMS, Rig, wait_for
from support.wheels import make_wheel

from dsci.host.files import file_sha256

CHECK = "actions=(RunCommand('check', ('python', 'check.py')),)"
BROKEN = {"deepspeed/value.py": "raise ValueError('the planted fault')"}
UNRELATED = {"deepspeed/value.py": "raise ImportError('another matter')"}
FINE = {"deepspeed/value.py": ""}
VERSIONS = """
    from importlib.metadata import version
    def at_least(name, number):
        return float(version(name)) >= number
"""


def lock(checkout, wheelhouse, **versions):
    lines = [
        f"{name}=={number} --hash=sha256:{file_sha256(next(wheelhouse.glob(f'{name}-{number}-*')))}\n"
        for name, number in versions.items()
    ]
    pins = {"quick.in": "alpha\ngamma\n", "quick.txt": "".join(lines)}
    write(checkout / ".dsci/requirements/stacks", pins)


@pytest.fixture
def wheelhouse(tmp_path):
    """From 4.0 on, alpha needs the new beta. Its 5.0 needs one that does not exist."""
    folder = tmp_path / "wheelhouse"
    folder.mkdir()
    for number in range(1, 8):
        beta = "beta>=9" if number == 5 else "beta>=2" if number >= 4 else "beta"
        make_wheel(folder, "alpha", f"{number}.0", [beta])
    for name in ("beta", "gamma"):
        for number in ("1.0", "2.0", "2.5rc1", "3.0"):
            make_wheel(folder, name, number)
    return folder


@pytest.fixture
def quick(tmp_path, checkout, wheelhouse):
    add_job(checkout, "quick", CHECK, pins="quick")
    lock(checkout, wheelhouse, alpha="1.0", beta="1.0", gamma="1.0")
    commit(checkout, {"check.py": "exec(open('deepspeed/value.py').read())", **FINE})
    variables = {"DSCI_SESSIONS": None, "DSCI_REQUIREMENTS": None}
    return Rig(tmp_path / "home", checkout, variables, ("--offline", "--wheelhouse", wheelhouse))


def bisect(rig, *arguments, job="quick"):
    done = rig.dsci("bisect", job, "--format", "json", *arguments)
    assert done.stdout, done.stderr
    finding = json.loads(done.stdout)
    assert done.returncode == (finding["status"] != "found")
    return finding


def culprits(finding):
    return {item["name"]: (item["last_good"], item["first_bad"]) for item in finding["culprits"]}


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_after_a_red_run_it_names_the_commit_that_broke_the_test(rig, checkout, tmp_path):
    test = "import deepspeed\ndef test_greeting():\n    assert deepspeed.GREETING != 'bye'"
    good = commit(checkout, {"tests/unit/test_greeting.py": test})
    rig.run("mini_tests", "--phase", "plain", "--record-use").green()
    culprit = commit(checkout, {"deepspeed/__init__.py": "GREETING = 'bye'"})
    rig.run("mini_tests", "--phase", "plain", "--", "unit/test_basics.py").green()
    setup = (checkout / "setup.py").read_text()
    commit(checkout, {"setup.py": "raise OSError('does not build')"})
    commit(checkout, {"setup.py": setup})
    red = rig.run("mini_tests", "--phase", "plain").red()
    git(checkout, "bisect", "start", "HEAD", "HEAD~3")
    before = files_of(checkout), files_of(rig.home / "history")

    done = rig.dsci("bisect", "mini_tests")

    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-1] == f'Culprit: deepspeed commit {culprit} "Change"'
    assert f"last good commit of deepspeed is {good[:12]}" in done.stdout
    assert " left: deepspeed " in done.stderr
    assert (files_of(checkout), files_of(rig.home / "history")) == before
    assert rig.report()["id"] == red.record["id"]
    assert f"**Culprit: deepspeed commit {culprit}" in (red.folder / "bisection.md").read_text()
    finding = bisect(rig, job="mini_tests")
    assert finding["failure"]["test"] == "unit/test_greeting.py::test_greeting"
    assert "ran at an earlier start" in finding["notes"][-1]
    repeated = rig.dsci(*finding["repeat"].split()[1:])
    assert repeated.returncode == 1 and "1 failed, 0 passed" in repeated.stdout


def test_other_failures_are_skipped_and_an_interrupted_bisection_resumes(quick, checkout, tmp_path):
    good = git(checkout, "rev-parse", "HEAD")
    hidden = [commit(checkout, UNRELATED), commit(checkout)]
    waiting = tmp_path / "waiting"
    wait = f"import os, time\nif not os.path.exists({str(waiting)!r}): os.mkdir({str(waiting)!r}); time.sleep(60)\n"
    first_bad = commit(checkout, {"deepspeed/value.py": wait + BROKEN["deepspeed/value.py"]})
    commit(checkout, BROKEN)
    arguments = ["--good", "HEAD~4", *map(str, quick.options)]
    command = [PROGRAMS / "dsci", "bisect", "quick", *arguments]
    with subprocess.Popen(command, cwd=checkout, env=quick.environment(), stderr=subprocess.PIPE) as process:
        wait_for(lambda: waiting.exists() or process.poll() is not None)
        process.send_signal(signal.SIGINT)
        assert b"the same command resumes" in process.communicate()[1]
    assert process.returncode == 130

    finding = bisect(quick, *arguments)

    assert finding["status"] == "range"
    assert culprits(finding) == {"deepspeed": (good, first_bad)}
    assert finding["culprits"][0]["skipped"] == hidden
    assert "ran at an earlier start" in finding["notes"][-1]
    assert any("another matter" in trial["reason"] for trial in finding["trials"])


def test_a_trial_that_is_cut_short_by_the_time_limit_is_not_judged(quick, checkout):
    commit(checkout, {"deepspeed/value.py": "import time; time.sleep(600)"})
    finding = bisect(quick, "--good", "HEAD~1", "--minutes", "0.02", *quick.options)
    assert (finding["status"], finding["trials"]) == ("unfinished", [])
    assert "time ran out" in finding["conclusion"] and "needs more" in finding["notes"][0]


def test_a_mirror_without_upload_times_is_named_and_no_release_is_blamed(
    quick, checkout, wheelhouse, tmp_path
):
    shutil.copytree(wheelhouse, tmp_path / "index/alpha", ignore=shutil.ignore_patterns("[!a]*"))
    edit(checkout / ".dsci/sessions/quick.py", "'0.20.3'", "'0.20.3', as_of='2026-01-01'")
    write(checkout, {".dsci/requirements/stacks/quick.in": "alpha\n"})
    with mirror(tmp_path / "index") as port:
        rig = replace(
            quick, options=(), variables=quick.variables | {"UV_DEFAULT_INDEX": f"http://127.0.0.1:{port}"}
        )
        assert "gives no upload times for alpha" in rig.run("quick").red().cause["message"]
        done = rig.dsci("bisect", "quick", "--good", "alpha==1.0", "--bad", "alpha==3.0")
    assert (done.returncode, done.stdout) == (1, "") and "gives no upload times" in done.stderr


def test_commits_that_only_rename_the_test_are_not_blamed(rig, checkout):
    test = "import deepspeed\ndef test_{}():\n    assert deepspeed.GREETING != 'bye'"
    good = commit(checkout, {"tests/unit/test_old.py": test.format("old")})
    culprit = commit(checkout, {"deepspeed/__init__.py": "GREETING = 'bye'"})
    git(checkout, "mv", "tests/unit/test_old.py", "tests/unit/test_new.py")
    commit(checkout)
    write(checkout, {"tests/unit/test_new.py": test.format("new")})
    rig.run("mini_tests", "--phase", "plain").red()
    finding = bisect(rig, "--good", good, job="mini_tests")
    assert culprits(finding) == {"deepspeed": (good, culprit)}
    assert finding["repeat"].endswith(" unit/test_old.py::test_old")


def test_a_failure_that_was_mended_is_not_blamed_for_its_return(quick, checkout):
    good = git(checkout, "rev-parse", "HEAD")
    for files in (BROKEN, {}, {}, {}):
        commit(checkout, files)
    mended, culprit = commit(checkout, FINE), commit(checkout, BROKEN)
    assert culprits(bisect(quick, "--good", good, *quick.options)) == {"deepspeed": (mended, culprit)}


def test_stored_trials_are_resumed_and_only_the_damaged_ones_repeated(quick, checkout):
    commit(checkout, BROKEN)
    arguments = ("--good", "HEAD~1", *quick.options)
    first = bisect(quick, *arguments)
    folders = [trial["folder"] for trial in first["trials"]]
    (journal,) = quick.home.glob("bisections/*/journal-*")
    journal.write_bytes(journal.read_bytes()[:-20])
    shutil.rmtree(folders[0])
    (journal.parent / "deepspeed/.git/index").write_text("DIRC")

    second = bisect(quick, *arguments)

    assert culprits(second) == culprits(first)
    kept = [trial["folder"] in folders for trial in second["trials"]]
    assert kept == [False, *[True] * (len(folders) - 2), False]

    # A journal of format 1 is in a folder of another name.
    older = quick.home / "bisections/quick-0123456789abcdef" / journal.name
    older.parent.mkdir()
    moved = journal.parent / "trials"
    older.write_text(
        journal.read_text().replace(',"format":2', "").replace(str(moved), f"{older.parent}/trials")
    )
    moved.rename(older.parent / "trials")
    shutil.rmtree(journal.parent)
    assert f"{len(folders)} of the trials ran at an earlier start" in bisect(quick, *arguments)["notes"][-1]


def test_it_follows_a_merge_in_a_shallow_clone(quick, checkout, tmp_path):
    good = git(checkout, "rev-parse", "HEAD")
    git(checkout, "switch", "-c", "side")
    parent, culprit, _ = commit(checkout), commit(checkout, BROKEN), commit(checkout)
    git(checkout, "switch", "main")
    commit(checkout, {"README.md": "x"})
    git(checkout, "merge", "side", "-m", "Merge")
    git(tmp_path, "clone", "--depth=1", checkout.as_uri(), "shallow")
    quick.cwd = tmp_path / "shallow"
    before = files_of(quick.cwd)
    assert culprits(bisect(quick, "--good", good, *quick.options)) == {"deepspeed": (parent, culprit)}
    assert files_of(quick.cwd) == before


def test_uncommitted_changes_can_be_the_culprit(quick, checkout):
    commit(checkout)
    write(checkout, BROKEN)
    done = quick.dsci("bisect", "quick", "--good", "HEAD~1", *quick.options)
    assert done.stdout.endswith("Culprit: the checkout's uncommitted changes\n"), done.stderr


def test_ends_that_do_not_hold_name_no_culprit(quick, checkout, tmp_path):
    flag = tmp_path / "machine-is-broken"
    commit(checkout, {"deepspeed/value.py": f"import os\nassert not os.path.exists({str(flag)!r})"})
    quick.run("quick").green()
    assert "is green" in quick.dsci("bisect", "quick").stderr
    commit(checkout)
    flag.touch()
    # As `gh run download` leaves it.
    shutil.copytree(quick.run("quick").red().folder, checkout / "run-quick-0")
    write(checkout, {".git/info/exclude": "run-*"})
    assert "The good end now fails too" in bisect(quick, "--bad", "run-quick-0")["conclusion"]
    flag.unlink()
    finding = bisect(quick)
    assert "The bad end now passes" in finding["conclusion"] and not finding["culprits"]


def test_after_a_new_lock_it_names_the_release_and_the_pin_that_cures_it(quick, checkout, wheelhouse):
    commit(checkout, {"deepspeed/value.py": f"{VERSIONS}    assert not at_least('alpha', 4)"})
    lock(checkout, wheelhouse, alpha="7.0", beta="3.0", gamma="3.0")
    commit(checkout)
    finding = bisect(quick, "--good", "HEAD~1", *quick.options)
    assert culprits(finding) == {"alpha": ("3.0", "4.0")}
    assert finding["pin_command"] == "dsci lock --job quick --package alpha==3.0"
    assert len(finding["moved"]) == 4


def test_a_release_that_only_brings_the_culprit_along_is_not_blamed(quick, checkout):
    commit(checkout, {"deepspeed/value.py": f"{VERSIONS}    assert not at_least('beta', 3)"})
    finding = bisect(quick, "--good", "alpha==1.0", "--bad", "alpha==7.0", *quick.options)
    assert culprits(finding) == {"beta": ("2.0", "3.0")}
    assert finding["pin"] == "beta==2.0"


def test_it_names_a_pair_of_a_companion_and_a_package(quick, checkout, tmp_path):
    friend = tmp_path / "friend"
    commits = [commit(friend, {"number": str(number)}) for number in range(4)]
    add_job(
        checkout,
        "quick",
        f"{CHECK}, companions=(Companion('friend', False, path_variable='FRIEND'),)",
        "quick",
    )
    check = "    import os\n    assert not (at_least('gamma', 2) and open(os.environ['FRIEND'] + '/number').read() >= '2')"
    pin = f'[friend]\nurl = "{friend.as_uri()}"\ncommits.current = "{commits[0]}"\n'
    commit(checkout, {".dsci/requirements/git.toml": pin, "deepspeed/value.py": VERSIONS + check})
    quick.run("quick").green()
    quick.run("quick", "--latest", "friend", "--with", "gamma==3.0").red()
    finding = bisect(quick)
    assert culprits(finding) == {"friend": (commits[1], commits[2]), "gamma": ("1.0", "2.0")}
    assert " together with " in finding["conclusion"]
    assert f"--ref friend={commits[2]}" in finding["repeat"] and "--with gamma==2.0" in finding["repeat"]


def test_bad_requests_are_refused_with_their_cause(quick, checkout):
    commit(checkout, BROKEN)
    for arguments, message in (
        ((), "has no red run"),
        (("--good", "HEAD~1", "--slurm"), "runs its trials here"),
        (("--good", "nowhere"), "has no commit 'nowhere'"),
        (("--good=--upload-pack=z",), "is not a pin"),
        (("--good", "alpha==1.0", "--bad", "alpha==5.0"), "No set of packages for quick has alpha==5.0"),
    ):
        done = quick.dsci("bisect", "quick", *arguments, *quick.options)
        assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr
