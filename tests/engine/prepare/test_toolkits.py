"""The CUDA toolkit for a torch of any age, from a conda channel on loopback."""

import io
import json
import platform
import tarfile
from dataclasses import replace

import pytest
from support.folder_server import serving
from support.repositories import write

from dsci.engine.core.log import Log
from dsci.engine.core.plan import make_plan
from dsci.engine.core.shell import open_shell
from dsci.engine.prepare.toolchain import cuda
from dsci.host.files import file_sha256
from dsci.model.errors import Failure
from dsci.model.options import parse_options
from dsci.model.record import Hardware
from dsci.project.project import Project

INPUT = f"""
    [cuda]
    specs = ["toolkit={{version}}"]
    platforms = {{ {platform.machine()} = "linux-64" }}
"""


def conda_package(folder, version, headers=("cuda_runtime.h", "cublas_v2.h", "curand.h")):
    nvcc = f"#!/bin/sh\necho 'release {version}, V{version}.7'; echo sm_75 sm_80 sm_86 sm_89 sm_90"
    files = {"bin/nvcc": nvcc, **{f"targets/x86_64-linux/include/{name}": "" for name in headers}}
    index = {"name": "toolkit", "version": version, "build": "0", "build_number": 0, "depends": []}
    files |= {"info/files": "\n".join(files), "info/index.json": json.dumps(index)}
    path = folder / f"toolkit-{version}-0.tar.bz2"
    with tarfile.open(path, "w:bz2") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    return path.name, {**index, "subdir": "linux-64", "sha256": file_sha256(path)}


@pytest.fixture
def choose(tmp_path, monkeypatch):
    """On a machine without CUDA, where the channel has 77.1, 77.2 and a 78.0 without headers."""
    write(tmp_path, {"channel/noarch/repodata.json": "{}", "channel/linux-64/repodata.json": ""})
    folder = tmp_path / "channel/linux-64"
    packages = [
        conda_package(folder, "77.1"),
        conda_package(folder, "77.2"),
        conda_package(folder, "78.0", ["a.h"]),
    ]
    (folder / "repodata.json").write_text(json.dumps({"packages": dict(packages)}))
    stacks = Project.find(tmp_path).pins.folders[0] / "git.toml"
    write(tmp_path, {"pins/toolchains.toml": INPUT, "pins/git.toml": stacks.read_text(), "run/logs/x": ""})
    monkeypatch.setenv("DSCI_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DSCI_REQUIREMENTS", str(tmp_path / "pins"))
    monkeypatch.setattr(cuda, "toolkits_on_machine", lambda _: [])

    def run(torch_cuda, *options, job="precompile_ops", listed=()):
        project = Project.find(tmp_path)
        job = project.job(job)
        job = replace(job, build=replace(job.build, architectures=listed or job.build.architectures))
        plan = make_plan(job, parse_options(job, options), tmp_path, project)
        log = Log(tmp_path / "run")
        with open_shell(log, offline=plan.options.offline) as shell:
            toolkit = cuda.choose_toolkit(plan, shell, torch_cuda, plan.architectures(Hardware()))
            built = cuda.fit_to_toolkit(plan, shell, toolkit, torch_cuda).architectures(Hardware())
            return toolkit, built, log.findings

    with serving(tmp_path / "channel") as address:
        monkeypatch.setenv("DSCI_CONDA_CHANNEL", address)
        yield run


def test_a_toolkit_that_is_not_pinned_is_resolved_once_and_can_be_pinned_from_the_run(choose, tmp_path):
    with pytest.raises(Failure, match=r"CUDA 77.1 is in neither the cache nor the wheelhouse"):
        choose("77.1", "--offline")
    toolkit, _, findings = choose("77.1")
    assert (toolkit.version, toolkit.origin) == ("77.1.7", "resolved")
    assert "is not pinned" in findings.notes[0]
    assert choose("77.1", "--offline")[0] == toolkit

    (lock,) = tmp_path.glob("run/cuda-77.1-*.toml")
    assert file_sha256(tmp_path / "channel/linux-64/toolkit-77.1-0.tar.bz2") in lock.read_text()
    write(tmp_path, {f"pins/toolchains/{lock.name}": lock.read_text()})
    assert choose("77.1")[0].origin == "pinned"
    assert choose("77.2", "--offline")[0].version == "77.1.7"
    assert choose("77.2")[0].version == "77.2.7"


def test_a_resolved_toolkit_follows_the_channel_and_the_input(choose, tmp_path, monkeypatch):
    choose("77.1")
    with monkeypatch.context() as patch:
        patch.setenv("DSCI_CONDA_CHANNEL", (tmp_path / "other").as_uri())
        with pytest.raises(Failure, match="neither the cache nor the wheelhouse"):
            choose("77.1", "--offline")
    write(tmp_path, {"pins/toolchains.toml": INPUT.replace("{version}", "77.2")})
    assert choose("77.1")[0].version == "77.2.7"


def test_a_toolkit_from_the_channel_is_checked_like_the_machines(choose, tmp_path):
    write(tmp_path, {"pins/toolchains.toml": INPUT.replace("{version}", "77.2")})
    with pytest.raises(Failure, match=r"built with CUDA 79.0.*cuda-79.0 is CUDA 77.2"):
        choose("79.0")
    write(tmp_path, {f"pins/toolchains/cuda-79.0-{platform.machine()}.toml": ""})
    with pytest.raises(Failure, match="lists no package"):
        choose("79.0")


def test_another_minor_version_stands_in_for_one_that_the_channel_lacks_but_not_for_apex(choose):
    toolkit, _, findings = choose("77.5")
    assert toolkit.version == "77.2.7" and "has no cuda-77.5" in findings.notes[0]
    assert "The compiler is CUDA 77.2, and torch was built with CUDA 77.5." in findings.cautions
    assert choose("77.5", "--offline")[0] == toolkit
    with pytest.raises(Failure, match=r"has no cuda-77.5"):
        choose("77.5", job="nv_megatron")
    with pytest.raises(Failure, match=r"CUDA 79.0.*has no cuda-79.0"):
        choose("79.0")
    with pytest.raises(Failure, match=r"cuda-78.0 has no include/cuda_runtime.h"):
        choose("78.0")


def test_only_an_old_architecture_of_the_jobs_own_list_is_dropped(choose):
    _, built, findings = choose("77.1", listed=("sm_80", "7.0;9.0"))
    assert built == ("8.0", "9.0")
    assert findings.cautions == ["Nothing is built for 7.0, which CUDA 77.1 has dropped."]
    assert choose("77.1", "--arch", "8.0,9.0a")[2].cautions == []
    with pytest.raises(Failure, match=r"cannot compile for 6.1, 7.0"):
        choose("77.1", listed=("6.1", "7.0"))
    with pytest.raises(Failure, match="'Ampere' is not a CUDA architecture"):
        choose("77.1", listed=("Ampere",))
    with pytest.raises(Failure, match=r"CUDA 77.1.7 cannot compile for 7.0, 12.0"):
        choose("77.1", "--arch", "7.0,8.0,12.0")
