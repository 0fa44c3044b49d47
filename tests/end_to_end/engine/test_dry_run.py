import json
import re
import shlex

from support.repositories import write

SEEN = "import json, os\ndef test_it():\n    json.dump(dict(os.environ), open({file!r}, 'w'))\n"


def matches(printed, real):
    """A <placeholder> stands for any text."""
    return re.fullmatch(".*".join(map(re.escape, re.split("<[^>]*>", printed))), real, re.DOTALL)


def test_it_prints_the_commands_and_variables_of_the_real_run(fresh, checkout, tmp_path):
    write(checkout, {"tests/unit/test_seen.py": SEEN.format(file=str(tmp_path / "seen"))})
    options = ("mini_tests", "--seed", "3", "--ops", "beta", "--phase", "parallel", "--phase", "mii")
    printed = fresh.run(*options, "--dry-run").output
    assert not fresh.home.exists()
    steps = fresh.run(*options).green().record["steps"]

    sections = printed.split("\n==> ")[1:]
    assert [section.partition("\n")[0] for section in sections] == [step["name"] for step in steps]
    commands = 0
    for section, step in zip(sections, steps, strict=True):
        for line in re.findall(r"(?m)^    \$ (.*)", section):
            # The wheelhouse has MII's commit, so nothing is fetched.
            if " fetch " not in line:
                commands += 1
                assert any(
                    matches("\0".join(shlex.split(line)), "\0".join(real)) for real in step["commands"]
                ), line
    assert commands >= 10

    seen = json.loads((tmp_path / "seen").read_text())
    lasting = "".join(re.findall(r"From here on:\n((?:    .*\n)+)", printed))
    own = next(section for section in sections if section.startswith("test parallel"))
    variables = dict(re.findall(r"(?m)^    ([A-Z_]+)=(.*)", lasting + own))
    assert {"PATH", "LD_LIBRARY_PATH", "MAX_JOBS", "PYTHONPATH"} <= variables.keys()
    # MAX_JOBS follows the free memory of the moment.
    assert [name for name, value in variables.items() if not matches(value, seen[name])] in ([], ["MAX_JOBS"])
