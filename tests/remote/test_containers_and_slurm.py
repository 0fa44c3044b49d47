"""`--container` and `--slurm`, as far as they can be tested without an engine or a cluster."""

import csv
import random
from dataclasses import replace
from pathlib import Path

import pytest
from support.rig import program

from dsci.catalog import find_job
from dsci.engine.core.log import Log
from dsci.engine.core.plan import make_plan
from dsci.engine.core.shell import open_shell
from dsci.model.errors import Failure
from dsci.model.options import parse_options
from dsci.model.record import Cause, Record, StepResult
from dsci.remote.container import choice
from dsci.remote.container.access import Mount, access_for, fewest_mounts
from dsci.remote.container.apptainer import Apptainer
from dsci.remote.container.engine import Image
from dsci.remote.container.oci import OciEngine, registry_digest, with_registry
from dsci.remote.container.prepare import refuse_without_devices
from dsci.remote.handover import job_arguments
from dsci.remote.merge_records import merge_records, parts_of
from dsci.remote.slurm.follow import Submitted
from dsci.remote.slurm.queue import QueueState, parse_states
from dsci.remote.slurm.request import as_arguments, sbatch_options
from dsci.remote.slurm.submission import await_records
from dsci.store.home import Home, in_use
from dsci.store.runs import save_record


def plan_of(job, *options, typed_in=Path("/")):
    return make_plan(find_job(job), parse_options(find_job(job), options), typed_in)


@pytest.mark.parametrize(
    "typed",
    [
        ["--slurm", "partition=a,b", "cpus-per-task=2", "exclusive"],
        ["--slurm", "exclusive", "--slurm", "partition=a,b,cpus_per_task=2"],
        ["--slurm=--partition=a,b --cpus-per-task=2", "--slurm", "Exclusive,"],
    ],
)
def test_sbatchs_options_may_be_written_in_several_ways_and_repeat(typed):
    job = find_job("nv_a6000")
    options = parse_options(job, [*typed, "--container", "--shards", "3"])
    assert dict(options.slurm) == {"partition": "a,b", "cpus-per-task": "2", "exclusive": ""}
    assert options.container == "" and parse_options(job, options.arguments()) == options


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        (["--container"], "runs in no container"),
        (["--container=--privileged"], "one image"),
        (["--shards", "2"], "takes --slurm"),
        (["--slurm", "--shards", "257"], "1 to 256"),
        (["--slurm", "comment=a\n#SBATCH --uid=0"], "not an option of sbatch"),
        (["--slurm", "array=1-9"], "--shards N"),
        (["--slurm", "--", "--pdb"], "no terminal"),
    ],
)
def test_what_cannot_work_is_refused(typed, words):
    with pytest.raises(Failure, match=words):
        plan_of("cpu_torch_latest", *typed)


def test_the_request_follows_the_jobs_data_unless_the_user_says_otherwise():
    def request(*options):
        return set(as_arguments(sbatch_options(plan_of("aws_torch_latest_full", "--slurm", *options))))

    assert {"--gres=gpu:4", "--cpus-per-task=16", "--mem=96G", "--time=180", "--no-requeue"} <= request()
    own = request("gpus=h100:2", "mem-per-cpu=2G", "--timeout", "601")
    assert {"--gpus=h100:2", "--time=16"} <= own and not {"--gres=gpu:4", "--mem=96G"} & own
    assert not any("gpu" in word for word in request("--accelerator", "cpu"))


def test_squeues_rows_are_read_among_other_output():
    listing = "squeue: warning: a|b\n7_0|PENDING|ReqNodeNotAvail, UnavailableNodes:n[1-2]||6:00:00\n7_1|TIMEOUT|TimeLimit|n3|1:00\n"
    waiting, late = parse_states(listing).values()
    assert (
        not waiting.is_over and "UnavailableNodes:n[1-2]" in str(waiting) and not waiting.interruption("7_0")
    )
    assert (
        late.is_over
        and late.interruption("7_1").message == "Slurm job 7_1 on n3 reached its time limit of 1:00."
    )


def test_the_other_side_gets_the_same_options_with_a_source_that_needs_no_folder(tmp_path):
    (tmp_path / "ds").mkdir()
    typed = ("--source", "ds", "--container", "--slurm", "--shards", "3", "--", "-k", "zero")
    plan = plan_of("nv_a6000", *typed, typed_in=tmp_path)
    job, *arguments = job_arguments(plan, (2, 3), offline=True)
    there = plan_of(job, *arguments)
    assert there.source == plan.source and not there.options.is_remote
    assert (there.options.shard, there.options.offline, there.options.pytest_arguments) == (
        (2, 3),
        True,
        ("-k", "zero"),
    )


def test_each_engine_gets_the_workflows_devices_and_no_secret_on_its_command_line():
    def start(engine, job, *options):
        outer = {"HF_TOKEN": "hf_secret", "PATH": "/hosts/own", "CXX": "hosts-own"}
        return engine.start(Image("n", "d", "r"), access_for(plan_of(job, *options)), ["true"], outer)

    docker, podman = OciEngine("docker", False), OciEngine("podman", True)
    for engine, wanted in (
        (docker, {"--gpus=all", "--shm-size=8G", "--env=HF_TOKEN"}),
        (podman, {"--device=nvidia.com/gpu=all", "--shm-size=8G", "--user=0:0"}),
        (Apptainer(), {"--nv"}),
    ):
        words = start(engine, "nv_a6000").arguments
        assert wanted <= set(words) and not any("secret" in word or "CXX" in word for word in words)
    assert "--device=/dev/davinci4" in start(docker, "ascend_npu").arguments
    rehearsal = start(docker, "ascend_npu", "--accelerator", "cpu").arguments
    assert not any(word.startswith(("--device", "--name")) for word in rehearsal)


@pytest.mark.parametrize(
    ("short", "whole"),
    [
        ("python:3.12-slim", "docker.io/library/python:3.12-slim"),
        ("ascendai/cann", "docker.io/ascendai/cann"),
        ("mirror:5000/cann", "mirror:5000/cann"),
        ("localhost/own", "localhost/own"),
    ],
)
def test_a_short_name_means_what_it_does_to_docker(short, whole):
    assert with_registry(short) == whole


def test_an_image_is_named_by_the_digest_of_its_own_repository():
    listed = ["mirror:5000/cuda@sha256:aa", "nvidia/cuda@sha256:bb", "docker.io/library/python@sha256:cc"]
    names = ("nvidia/cuda:12.6", "mirror:5000/cuda", "python:3.12", "python@sha256:dd", "built-here")
    assert [registry_digest(name, listed)[7:] for name in names] == ["bb", "aa", "cc", "dd", ""]


def test_fewer_mounts_show_the_same_files_and_keep_what_is_writable():
    rng = random.Random(5)
    for _ in range(300):
        paths = [Path("/", *rng.choices(["a", "b,", 'c"'], k=rng.randint(1, 3))) for _ in range(6)]
        wanted = [Mount(path, path, rng.random() < 0.5) for path in paths]
        kept = fewest_mounts(wanted)
        for mount in wanted:
            innermost = [one for one in kept if mount.target.is_relative_to(one.target)][-1]
            assert innermost.writable == any(one.writable for one in wanted if one.target == mount.target)
            assert f"source={mount.source}" in next(csv.reader([mount.option().removeprefix("--mount=")]))
        for mount in kept:
            around = [one for one in kept if one.target in mount.target.parents]
            assert not around or around[-1].writable != mount.writable


@pytest.mark.parametrize(
    ("states", "mishap", "verdict"),
    [
        (["passed"], "", "passed"),
        (["passed", "passed"], "", "passed"),
        (["failed"], "", "failed"),
        ([None], "", "failed"),
        (["running"], "", "cancelled"),
        (["passed", None], "", "failed"),
        (["passed", "passed"], "It was preempted.", "failed"),
    ],
)
def test_a_run_is_green_only_if_every_part_is_and_nothing_cut_it_short(tmp_path, states, mishap, verdict):
    own = Record("own", "job", steps=[StepResult("slurm", "passed")])
    folder = tmp_path / "own"
    save_record(folder, own)
    parts = parts_of(folder, len(states))
    for part, state in zip(parts, states, strict=True):
        if state:
            shard = "/".join(map(str, part.shard or ()))
            save_record(
                part.folder,
                Record(
                    "theirs", "job", status=state, shard=shard, steps=[StepResult("check machine", state)]
                ),
            )
    ended = replace(own, status="failed", causes=[Cause(mishap)]) if mishap else replace(own, status="passed")
    with in_use(folder):
        joined = merge_records(ended, folder, parts)
    assert (joined.id, joined.status) == ("own", verdict)


def test_the_container_keeps_the_groups_that_give_the_user_the_gpu(monkeypatch):
    def groups(engine, *options):
        access = access_for(plan_of("amd_mi200", "--container", "rocm", *options))
        words = engine.start(Image("n", "d", "r"), access, ["true"], {}).arguments
        return [word.partition("=")[2] for word in words if word.startswith("--group-add")]

    monkeypatch.setattr("os.getgroups", lambda: [992, 44])
    assert groups(OciEngine("docker", False)) == groups(OciEngine("podman", False)) == ["44", "992"]
    assert groups(OciEngine("podman", True)) == ["keep-groups"]
    assert not groups(OciEngine("podman", True), "--accelerator", "cpu")


def test_the_engine_that_reaches_the_jobs_devices_comes_first(tmp_path, monkeypatch):
    def first(job, *options):
        return choice.candidates("image", False, access_for(plan_of(job, *options)))[0]

    monkeypatch.delenv("DSCI_CONTAINER_ENGINE", raising=False)
    monkeypatch.setattr(choice, "CDI_FOLDERS", (tmp_path,))
    monkeypatch.setenv("PATH", program(tmp_path / "bin", "nvidia-container-runtime-hook", ""))
    assert first("nv_a6000") == first("hpu_gaudi2") == "docker"
    assert first("nv_a6000", "--accelerator", "cpu") == first("xpu_max1100") == "podman"
    (tmp_path / "nvidia.yaml").write_text("kind: nvidia.com/gpu")
    assert first("nv_a6000") == "podman"


def test_the_host_needs_the_device_files_but_not_the_vendors_program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    plan = plan_of("xpu_max1100", "--container")
    access = replace(access_for(plan), devices=(f"{tmp_path}/dri:/dev/dri",))
    with open_shell(Log(tmp_path)) as shell:
        with pytest.raises(Failure, match=f"no Intel GPU: this machine has no {tmp_path}/dri"):
            refuse_without_devices(plan, shell, access)
        (tmp_path / "dri").mkdir()
        refuse_without_devices(plan, shell, access)


def test_apt_gets_the_proxy_and_the_kept_image_does_not(tmp_path, monkeypatch):
    # This engine has no image, and shows what the mounted file would set.
    script = f"""
        echo "$@" >> {tmp_path}/commands
        [ $1 != run ] || env -i sh -c ". $(echo {tmp_path}/*/proxies); env" > {tmp_path}/inside
    """
    monkeypatch.setenv("PATH", program(tmp_path / "bin", "docker", script))
    with open_shell(Log(tmp_path)) as shell:
        proxied = {"PATH": shell.variables["PATH"], "HTTPS_PROXY": "http://me:it's@proxy", "no_proxy": "near"}
        OciEngine("docker", False).with_packages(
            Home(tmp_path), replace(shell, variables=proxied), Image("n", "d", "r"), ["git"]
        )
    assert {"http_proxy=http://me:it's@proxy", "no_proxy=near"} <= set(
        (tmp_path / "inside").read_text().split()
    )
    commands = (tmp_path / "commands").read_text()
    assert ". /run/dsci/proxies;" in commands and "--env" not in commands and "it's" not in commands
    assert not list(tmp_path.glob("*/proxies"))


@pytest.mark.parametrize("ending", ["COMPLETED", "FAILED", "TIMEOUT", "FORGOTTEN"])
def test_a_record_that_shows_late_is_awaited_after_any_end(tmp_path, monkeypatch, ending):
    (part,) = parts_of(tmp_path, 1)
    record = Record("id", "job", status="failed", steps=[StepResult("check machine", "failed")])
    monkeypatch.setattr("time.sleep", lambda _: save_record(part.folder, record))
    await_records(Log(tmp_path), [Submitted("7", part, tmp_path, QueueState("CANCELLED"))])
    assert not part.has_ended(), "a job that never had a node has no record to wait for"
    await_records(Log(tmp_path), [Submitted("7", part, tmp_path, QueueState(ending, node="n1"))])
    assert part.has_ended()
