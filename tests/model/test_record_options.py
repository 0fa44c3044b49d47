"""A record holds its run's options. Those of the first two releases had them only as a command."""

import json
import random
from dataclasses import replace

import pytest

from dsci.catalog import find_job
from dsci.host.secrets import Redactor
from dsci.model.case import Case
from dsci.model.options import Options, parse_options
from dsci.model.record import PhaseResult, Record
from dsci.report.invocation import chosen_parts
from dsci.report.rerun import failed_tests_command, repeat_command
from dsci.store.runs import load_record, save_record

JOB = find_job("nv_a6000")
TYPED = [
    "--source=a b", "--stack=original", "--ops=b,A", "--arch=sm_80", "--accelerator=cpu", "--phase=mii",
    "--phase=inference_v2", "--mii-branch=fix", "--latest=transformers", "--torch=host", "--offline",
    "--wheelhouse=/w h", "--timeout=1.5", "--seed=-3", "--jit-ops=none", "--no-preload", "--with=a==1",
    "--env=A=--failed", "--env=B=", "--failed", "--changed", "--container", "--slurm=time=9", "--source=-x",
]  # fmt: skip


def old_record(folder, repeat, *pytest_arguments):
    stored = {"id": "id", "job": JOB.name, "status": "failed", "repeat": repeat}
    (folder / "record.json").write_text(json.dumps({**stored, "pytest_arguments": pytest_arguments}))
    return load_record(folder)


def test_any_options_are_read_back_from_a_new_record_and_from_an_old_one(tmp_path):
    rng = random.Random(4)
    for _ in range(100):
        options = parse_options(JOB, [*rng.sample(TYPED, rng.randint(0, len(TYPED))), "--", "--phase"])
        save_record(tmp_path, Record("id", JOB.name, status="failed", options=options))
        assert load_record(tmp_path).options == options
        command_start = rng.choice([["dsci", "run", JOB.name], ["nox", "-s", JOB.name, "--"]])
        old = old_record(tmp_path, [*command_start, *options.arguments()], "--phase")
        assert old.options == options and old.command_with(old.options) == old.repeat


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("", Options()),
        ("nox -s gone", Options()),
        # The first release wrote its switches last.
        (
            "nox -s gone -- --phase unit --latest mii --shard 1/2 --seed 7 --offline --install-only",
            Options(
                phases=("unit",),
                refs=(("mii", "HEAD"),),
                shard=(1, 2),
                seed=7,
                offline=True,
                install_only=True,
            ),
        ),
        (
            "dsci run gone --ranks 2 --failed --changed main --container --slurm exclusive time=9 --shards 2",
            Options(
                ranks=2,
                failed=True,
                changed="main",
                container="",
                slurm=(("exclusive", ""), ("time", "9")),
                shards=2,
            ),
        ),
        ("dsci run gone --ref mii=*** --env TOKEN=***", Options(variables=(("TOKEN", "***"),))),
    ],
)
def test_an_old_record_opens_without_its_job_and_keeps_its_command(tmp_path, command, options):
    record = old_record(tmp_path, command.split())
    assert record.options == options and record.repeat == command.split()


def test_an_old_record_gives_the_commands_and_the_history_key_that_it_gave(tmp_path):
    command = "nox -s demo -- --ops b,A --phase z --phase y --shard 1/2 --seed 7 --failed"
    record = replace(old_record(tmp_path, command.split(), "-x"), phases=[PhaseResult("y")])
    assert repeat_command(record) == f"{command} -- -x"
    assert failed_tests_command(record, [Case("a.py::t", "y", "failed")]) == (
        "nox -s demo -- --ops b,A --seed 7 --phase y -- -x a.py::t"
    )
    assert chosen_parts(record.options) == [["y", "z"], ["a", "b"], None]


def test_a_secret_among_the_options_is_not_stored(tmp_path):
    options = parse_options(JOB, ["--env=MY_TOKEN=hunter2hunter2", "--source=https://me:word@host/a"])
    save_record(tmp_path, Record("id", JOB.name, options=options), Redactor(dict(options.variables)))
    stored = load_record(tmp_path).options
    assert (stored.variables, stored.source) == ((("MY_TOKEN", "***"),), "https://***@host/a")
