"""What `dsci init` says about the steps of a workflow that it replaces."""

import random
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from support.repositories import write

from dsci.catalog import find_job
from dsci.github.old_steps import read_script
from dsci.github.step_comparison import step_differences
from dsci.model.job import Build, Companion, Ignore, Phase, RunCommand, Stack
from dsci.project.pins import Pins
from dsci.project.project import Project

JOB = replace(
    find_job("no_torch"),
    stacks=(Stack("current", "ours", "0.20.3"),),
    build=Build(extras=("dev",)),
    companions=(Companion("mii"),),
    actions=(
        RunCommand("lint", ("python", "scripts/lint.py", "--all")),
        Phase("unit", ("unit/",), ignores=(Ignore("unit/v1/test_gds.py", "no device"),)),
        Phase("mii", ("./",), project="mii"),
    ),
)
SKIP_GDS = "--ignore=unit/ops/test_gds.py"


@pytest.fixture
def compare(tmp_path):
    write(tmp_path, {"stacks/ours.in": "torch\n", "stacks/ours.txt": "torch==2.10.0\nninja==1.13\n"})
    pins = Pins((tmp_path, *Project.find(Path("/")).pins.folders))

    def compare(step, **variables):
        steps = [step if isinstance(step, dict) else {"run": step}]
        return step_differences(yaml.dump({"env": variables, "jobs": {"a": {"steps": steps}}}), JOB, pins)

    return compare


@pytest.mark.parametrize(
    "step",
    [
        "python3 ./scripts/lint.py --all 2>&1 | tee log  # as before",
        "sudo apt-get update && sudo apt-get install -y git python3-pip\npip install .[dev] 'ninja>=1'",
        "python -m pip install \\\n  torch==2.10.0 --index-url https://example.invalid/cpu",
        "python -c \"import torch; print('torch:', torch.__version__)\"",
        f"cd tests\nHF_HOME=/tmp pytest $PYTEST_OPTS -n 4 unit/comm {SKIP_GDS} --torch_ver='2.10'",
        {"run": f"pytest unit {SKIP_GDS}", "working-directory": "tests"},
        "case $X in\n  'a') echo a ;;\n  *) exit 1 ;;\nesac\nif [[ -z $A && -n $B ]]; then nvidia-smi; fi",
        'if [ -z "$A" ] || grep -q a b; then A=1; fi\n[ -n "$B" ] && echo b\ngrep c d | xargs pip install',
        "source .venv/bin/activate\ncat log | awk '{print $2}'",
        {"uses": "actions/checkout@v7"},
    ],
)
def test_what_the_job_does_too_is_not_mentioned(compare, step):
    assert compare(step) == []


@pytest.mark.parametrize(
    ("step", "line"),
    [
        ("python scripts/new-check.py", "loses command: python scripts/new-check.py"),
        ("python scripts/lint.py --strict", "loses command: python scripts/lint.py --strict"),
        ("echo a && make docs || true", "loses command: make docs"),
        ('echo "found $(./count.sh "a b")"', "loses command: ./count.sh a b"),
        (
            "python -c 'import a; print(1); assert a.b'",
            "loses command: python -c import a; print(1); assert a.b",
        ),
        ("python - <<'END'\nraise SystemExit(1)\nEND\nls", "loses command: python - (a script of 1 line)"),
        ("! grep -rn pdb deepspeed", "loses command: grep -rn pdb deepspeed"),
        ("if grep -r pdb .; then\n  echo found\n  exit 1\nfi", "loses command: grep -r pdb ."),
        ("if true; then test -s version.txt; fi", "loses command: test -s version.txt"),
        ("[[ -f LICENSE ]] || exit 1", "loses command: [[ -f LICENSE ]]"),
        ("awk 'length > 99 {exit 1}' a.py", "loses command: awk length > 99 {exit 1} a.py"),
        (". ci/checks.sh", "loses command: . ci/checks.sh"),
        ("python -c 'import a; a.load(); print(1)'", "loses command: python -c import a; a.load(); print(1)"),
        (
            {"run": "import os\nassert os.sep", "shell": "python"},
            "loses command: python - (a script of 2 lines)",
        ),
        ({"uses": "team/scan@v1"}, "loses command: uses team/scan@v1"),
        ("git clone https://example.invalid/a/b", "loses command: git clone https://example.invalid/a/b"),
        ("pytest tests/onebit", "loses tests: tests/onebit"),
        (f"cd tests; pytest -m nightly unit {SKIP_GDS}", "loses tests: tests/unit with -m 'nightly'"),
        ("pytest tests/unit", "loses tests: unit/v1/test_gds.py"),
        ("pip install .[dev,sd]", "loses packages: those of DeepSpeed's extra sd"),
        ("pip install -r docs/needs.txt", "loses packages: those of docs/needs.txt"),
        ("pip install torch", "pins torch at 2.10.0, where pip took the newest"),
        ("pip install ./tools", "loses package: ./tools"),
        ("pip install numpy", "loses package: numpy"),
        ("apt-get install -y pdsh", "loses system package: pdsh"),
        ("pip install torch==2.14.0+cpu", "lowers pin: torch 2.14.0 -> 2.10.0"),
        ("pip install 'Torch>=2.11'", "lowers pin: torch 2.11 -> 2.10.0"),
        ("V=2.9.1\npip install torch==$V", "raises pin: torch 2.9.1 -> 2.10.0"),
        (
            'if a; then V=2.7; else V=2.8; fi 2>&-\npip install torch=="$V"',
            "lowers pin: torch 2.14.0 -> 2.10.0",
        ),
        ("pip install ninja==${{ env.NINJA }}", "lowers pin: ninja 2.0 -> 1.13"),
    ],
)
def test_all_else_is_named(compare, step, line):
    lines = compare(step, DEFAULT_TORCH_PRESET="2.14.0-cpu", NINJA="2.0")
    assert [other for other in lines if other != "loses command: a"] == [line]


def test_a_companions_tests_are_found_in_its_clone(compare):
    script = "git clone -b main https://github.com/a/DeepSpeed-MII.git\ncd DeepSpeed-MII\npip install .[x]"
    assert compare(f"{script}\ncd tests\npip install ..\npytest ./") == [
        "pins mii, which was cloned afresh for each run"
    ]


def test_no_layout_hides_a_command_and_no_text_breaks_the_reader():
    chance = random.Random(5)
    others = [
        "echo 'a; b # c'",
        'X="$(date)"',
        "ls >out 2>&1",
        "cat <<E\nsafe\nE\n:",
        "(cd a; ls)",
        'echo "it\'s"',
    ]
    for _ in range(300):
        parts = [*chance.choices(others, k=3), chance.choice(["", "A=1 ", "sudo "]) + "./check \\\n 'a b'"]
        chance.shuffle(parts)
        script = "".join(part + chance.choice(["\n", "; ", " && ", " | ", " # note\n"]) for part in parts)
        assert [item.words for item in read_script(script, ".", {})].count(("./check", "a b")) == 1, script
        list(read_script("".join(chance.choices([*"'\"$(){}<>|&;#\\ \nE=", "cd", "<<E"], k=30)), ".", {}))


def test_the_formatting_job_keeps_upstreams_scripts():
    steps = [
        {"run": f"python {path}"}
        for path in ("scripts/check-readme.py", "ci/test_tests_fetcher.py", "new.py")
    ]
    old, pins = yaml.dump({"jobs": {"a": {"steps": steps}}}), Project.find(Path("/")).pins
    assert step_differences(old, find_job("formatting"), pins) == ["loses command: python new.py"]


def test_the_script_that_checks_sign_offs_is_replaced_and_not_lost():
    old = yaml.dump({"jobs": {"a": {"steps": [{"run": "python - <<'PY'\ncheck('Signed-off-by')\nPY"}]}}})
    pins = Project.find(Path("/")).pins
    assert step_differences(old, find_job("dco"), pins)[0].startswith("replaces command: python - (a script")
    assert step_differences(old, find_job("formatting"), pins)[0].startswith("loses command")
