import random
from pathlib import Path

import pytest

from dsci.catalog import find_job
from dsci.model.errors import Failure
from dsci.model.names import parse_architectures, resolve_ops
from dsci.model.options import parse_options
from dsci.model.source import Checkout, GitRef, Release, parse_source

JOB = find_job("nv-a6000")


def test_architectures_mean_the_same_however_they_are_spelt():
    rng = random.Random(1)
    for _ in range(300):
        chosen = rng.sample([(7, 0), (7, 5), (8, 0), (8, 9), (9, 0), (10, 0), (12, 0)], rng.randint(1, 5))
        spelt = [
            rng.choice(["{}.{}", "sm_{}{}", "SM{}{}", "{}{}", "compute_{}{}"]).format(*one) for one in chosen
        ]
        text = rng.choice([",", ";", " ", ", ", "\u00a0"]).join(spelt * rng.randint(1, 2)) + rng.choice(
            ["", ";", "\r"]
        )
        assert parse_architectures(text) == tuple(f"{major}.{minor}" for major, minor in sorted(chosen))
    assert parse_architectures("9.0a 8.0+ptx 8.0") == ("8.0+PTX", "9.0a")


def test_ops_are_found_by_name_or_variable():
    variables = {"async_io": "DS_BUILD_AIO", "fused_adam": "DS_BUILD_FUSED_ADAM"}
    assert resolve_ops(("FUSED-ADAM", "DS_BUILD_AIO", "aio"), variables) == ("async_io", "fused_adam")


def test_options_survive_being_written_out_and_read_again():
    rng = random.Random(2)
    choices = [
        "--source=a b", "--stack=Original", "--ops=a, b", "--arch=sm_80", "--accelerator=CPU", "--phase=mii",
        "--mii-branch=user/fix", "--latest=transformers", "--torch=host", "--offline", "--wheelhouse=/w h",
        "--shard=2/8", "--timeout=1234567.5", "--seed=0", "--jit-ops=none", "--debug-info", "--no-preload",
        "--install-only", "--with=Some_Name == 1.0", "--test-timeout=.5", "--accept-flaky", "--ref=mii=v1",
    ]  # fmt: skip
    for _ in range(200):
        options = parse_options(JOB, rng.sample(choices, rng.randint(0, len(choices))))
        assert parse_options(JOB, options.arguments()) == options


@pytest.mark.parametrize(
    ("typed", "named"),
    [
        ("--arch=ampere", "8.0,9.0"),
        ("--arch=8", "8.0,9.0"),
        ("--ops=,", "names no op"),
        ("--shard=0/2", "I/N"),
        ("--shard=3/2", "I/N"),
        ("--timeout=nan", "seconds"),
        ("--phase=nightly", "inference_v2, inference_v2_ops, mii"),
        ("--latest=apex", "transformers, mii"),
        ("--stack=old", "current, original"),
        ("--with=transformers==", "NAME==VERSION"),
        ("--with=transformers>=4", "NAME==VERSION"),
        ("--with=deepspeed==0.19.5", "--source 0.19.5"),
        ("--ranks=2", "--accelerator cpu"),
        ("--ranks=0", "from 1 to 64"),
        ("--test-timeout=0", "seconds"),
        ("-k", "after another --"),
    ],
)
def test_bad_options_name_what_is_valid(typed, named):
    with pytest.raises(Failure, match=named):
        parse_options(JOB, [typed])


def test_sources_are_told_apart(tmp_path):
    (tmp_path / "my@copy").mkdir()
    expected = {
        "my@copy": Checkout(tmp_path / "my@copy"),
        "my@copy@main": GitRef(str(tmp_path / "my@copy"), "main"),
        "v0.20.3": Release("0.20.3"),
        "git+https://host/a/b@user/fix": GitRef("https://host/a/b", "user/fix"),
        "https://me@host/a/b": GitRef("https://me@host/a/b", "HEAD"),
        "git@host:a/b.git@v1": GitRef("git@host:a/b.git", "v1"),
    }
    assert {text: parse_source(text, tmp_path) for text in expected} == expected
    with pytest.raises(Failure, match="not a folder, a version or a git URL"):
        parse_source("nowhere", Path(tmp_path))


def help_of(job, capsys):
    with pytest.raises(SystemExit):
        parse_options(find_job(job), ["--help"], f"dsci run {job} [OPTIONS]")
    return capsys.readouterr().out


def test_help_shows_the_command_as_typed_and_the_groups_that_apply_to_the_job(capsys):
    text = help_of("cpu_torch_latest", capsys)
    assert text.startswith("usage: dsci run cpu_torch_latest [OPTIONS]")
    assert text.index("What to compile:") < text.index("--arch") < text.index("Which tests:")
    text = help_of("dco", capsys)
    assert "What to install:" in text and "--arch" not in text and "Which tests" not in text


def test_torch_is_cpu_or_host_and_the_last_one_counts():
    job = find_job("cpu_torch_latest")
    options = parse_options(job, ["--torch", "host", "--torch", " CPU"])
    assert (options.cpu_torch, options.host_torch, options.arguments()) == (True, False, ["--torch", "cpu"])
    for name, word, message in (
        ("cpu_torch_latest", "cu126", "takes cpu or host"),
        ("precompile_ops", "cpu", "compiles for cuda"),
        ("nv_a6000", "cpu", "--accelerator cpu"),
        ("formatting", "cpu", "installs no torch"),
    ):
        with pytest.raises(Failure, match=message):
            parse_options(find_job(name), ["--torch", word])
