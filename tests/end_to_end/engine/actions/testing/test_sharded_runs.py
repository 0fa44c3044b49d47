"""Shards together must say what the whole run would."""

import json
import shutil
import tempfile
from xml.etree import ElementTree

from support.repositories import commit, edit, write
from support.rig import FIXTURES

PLAIN = ("mini_tests", "--phase", "plain")
MANY = {"tests/unit/test_many.py": "".join(f"def test_{n}():\n    assert {n + 1}\n" for n in range(8))}


def names(shard):
    root = ElementTree.parse(shard.folder / shard.phases["plain"]["junit"])
    return [case.get("name") for case in root.iter("testcase")]


def merged(rig, *shards):
    with tempfile.TemporaryDirectory() as downloaded:
        for shard in shards:
            shutil.copytree(shard.folder, f"{downloaded}/{shard.folder.name}")
        return rig.dsci("report", "--check", "--run", downloaded), rig.report("--run", downloaded)


def refusal(rig, *shards):
    done, _ = merged(rig, *shards)
    assert done.returncode == 1
    return " ".join(done.stdout.split())


def test_shards_are_disjoint_complete_and_of_one_source(rig, checkout):
    skips = "import pytest\npytest.skip('not here', allow_module_level=True)\n"
    write(checkout, MANY | {"tests/unit/test_skips.py": skips})
    rig.run(*PLAIN).green()
    whole = rig.report()["tests"]
    assert rig.dsci("durations").returncode == 0
    path = checkout / ".github/durations/mini_tests.json"
    durations = json.loads(path.read_text())
    durations["plain"]["unit/test_many.py::test_3"] = 500
    path.write_text(json.dumps(durations))

    first, second = (rig.run(*PLAIN, "--shard", f"{index}/2").green() for index in (1, 2))
    assert "test_3" in names(first) and len(names(second)) == 8
    assert "shard 2 is missing" in refusal(rig, first)
    done, report = merged(rig, first, second)
    assert (done.returncode, report["tests"]) == (0, whole)

    edit(checkout / "tests/unit/test_many.py", "assert 4", "assert 0")
    assert "the content of the source" in refusal(rig, first, rig.run(*PLAIN, "--shard", "2/2").green())


def test_shards_of_a_build_cover_every_op_once(rig):
    first, second = (rig.run("mini_ops", "--shard", f"{index}/2").green() for index in (1, 2))
    assert sorted(op["name"] for shard in (first, second) for op in shard.record["ops"]) == ["alpha", "beta"]
    assert merged(rig, first, second)[0].returncode == 0
    for options, subject in [("--ops=beta", "the ops and"), ("--install-only", "--install-only")]:
        other = rig.run("mini_ops", options, "--shard", "1/2").green()
        assert f"disagree on {subject}" in refusal(rig, other, second)


def test_a_phase_that_every_shard_skips_is_not_green(rig, checkout):
    write(checkout, MANY)
    edit(
        checkout / "tests/unit/test_basics.py",
        "@pytest.mark.sequential",
        "@pytest.mark.skip\n@pytest.mark.sequential",
    )
    shards = [
        rig.run(*PLAIN, "--phase", "sequential", "--shard", f"{n}/2", "--", "-v").green() for n in (1, 2)
    ]
    assert "No test of phase sequential passed in any shard" in refusal(rig, *shards)


def test_a_target_without_tests_fails_a_shard_too(rig, checkout):
    write(checkout, MANY)
    edit(checkout / "tests/unit/test_basics.py", "@pytest.mark.sequential", "")
    result = rig.run(*PLAIN, "--phase", "sequential", "--shard", "1/2").red()
    assert "sequential found no test in unit/test_basics.py" in result.cause["message"]


def test_a_shard_keeps_its_share_after_giving_up_on_a_file(rig, checkout):
    crashes = "".join(f"def test_crash_{n}():\n    os.abort()\n" for n in range(7))
    write(checkout, MANY | {"tests/unit/test_crash.py": f"import os\n{crashes}"})
    shards = [rig.run(*PLAIN, "--shard", f"{index}/2", "--", "-p", "no:randomly").red() for index in (1, 2)]
    first, second = map(names, shards)
    assert len(first + second) == len({*first, *second}) == 16
    assert not any("did not run" in shard.output for shard in shards)


def test_an_empty_share_is_green_and_an_empty_whole_is_not(rig, checkout):
    write(
        checkout, {"tests/unit/test_basics.py": "def test_a():\n    assert 1\ndef test_b():\n    assert 2\n"}
    )
    shards = [rig.run(*PLAIN, "--shard", f"{n}/3").green() for n in (1, 2, 3)]
    assert names(shards[2]) == [] and "No test of this shard's share ran" in shards[2].notes
    done, report = merged(rig, *shards)
    assert (done.returncode, report["tests"]["passed"]) == (0, 2)

    shards = [rig.run(*PLAIN, "--shard", f"{n}/2", "--", "-k", "nothing").green() for n in (1, 2)]
    assert "No test passed in any shard" in refusal(rig, *shards)
    assert "No test passed" in rig.run(*PLAIN, "--shard", "1/1", "--", "-k", "nothing").red().cause["message"]


def test_shards_agree_on_companions_and_the_job_but_not_on_paths(rig, shared, checkout, tmp_path):
    mii = shutil.copytree(shared / "mii", tmp_path / "mii")
    pins = shutil.copytree(shared / "requirements", tmp_path / "pins")
    edit(pins / "git.toml", (shared / "mii").as_uri(), mii.as_uri())
    rig.variables = {**rig.variables, "DSCI_REQUIREMENTS": pins}
    job = ("mini_tests", "--phase", "mii", "--shard")
    first = rig.run(*job, "1/2").green()

    rig.cwd = shutil.copytree(checkout, tmp_path / "elsewhere", symlinks=True)
    sessions = shutil.copytree(FIXTURES / "miniature_sessions", tmp_path / "sessions")
    second = (*job, "2/2", "--mii-branch", "main")
    assert merged(rig, first, rig.run(*second, DSCI_SESSIONS=sessions).green())[0].returncode == 0

    commit(mii)
    edit(sessions / "mini_tests.py", "    companions=", "    accept_flaky=True,\n    companions=")
    refused = refusal(rig, first, rig.run(*second, DSCI_SESSIONS=sessions).green())
    assert "disagree on the commit of mii" in refused and "disagree on the job's definition" in refused
