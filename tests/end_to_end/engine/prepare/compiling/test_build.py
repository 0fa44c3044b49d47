import hashlib
import re
import shutil
import zipfile
from base64 import urlsafe_b64encode

import pytest
from support.repositories import edit, git, write
from support.rig import program

EVERYTHING = ["alpha.cpp", "alpha_one.cpp", "alpha_three.cpp", "alpha_two.cpp", "beta.cpp"]


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_only_what_changed_is_compiled(fresh, checkout, tmp_path):
    before = snapshot(checkout)
    first = fresh.run("mini_ops").green()
    assert first.compiled == EVERYTHING and "alpha: 124" in first.output and "beta: 105" in first.output
    assert snapshot(checkout) == before

    edit(checkout / "deepspeed/__init__.py", "hello", "howdy")
    python_only = fresh.run("mini_ops").green()
    assert python_only.compiled == [] and "greeting: howdy" in python_only.output

    edit(checkout / "csrc/alpha_two.cpp", "20", "30")
    one_file = fresh.run("mini_ops").green()
    assert one_file.compiled == ["alpha_two.cpp"] and "alpha: 134" in one_file.output

    edit(checkout / "csrc/includes/base.h", "100", "200")
    header = fresh.run("mini_ops").green()
    assert header.compiled == ["alpha_one.cpp", "beta.cpp"] and "beta: 205" in header.output

    write(checkout, {"csrc/first/base.h": "#define BASE 700\n"})
    assert "beta: 705" in fresh.run("mini_ops").green().output


def test_another_machine_with_only_the_compiler_cache_compiles_nothing(rig, fresh, checkout, tmp_path):
    rig.run("mini_ops").green()
    fresh.home = tmp_path / "hôme with spaces"
    shutil.copytree(rig.home / "compiler-cache", fresh.home / "compiler-cache")
    other = shutil.copytree(checkout, tmp_path / "sécond checkout", symlinks=True)
    assert fresh.run("mini_ops", "--source", other).green().compiled == []


@pytest.mark.parametrize(
    "broken",
    [
        "int three() { return torch::unit(); }\n",
        "int three() { return torch::unit(); }\n#include <torch/extension.h>\n",
        "#define inline inline 3\n#include <torch/extension.h>\nint three() { return 3; }\n",
    ],
    ids=["missing include", "late include", "macro that breaks the header"],
)
def test_the_precompiled_header_hides_no_error(rig, checkout, tmp_path, broken):
    write(checkout, {"csrc/alpha_three.cpp": broken})
    result = rig.run("mini_ops", DSCI_JOBS=1, MINIATURE_FLAGS=f"-DT{abs(hash(tmp_path))}").red()
    assert "Precompiled torch's header for 3 files" in result.output
    assert result.cause["file"] == "csrc/alpha_three.cpp" and result.cause["line"] == 1


def test_the_report_leads_with_the_error_not_the_warnings(rig, checkout):
    warnings = "".join(f"#warning number {index}\n" for index in range(500))
    write(checkout, {"csrc/beta.cpp": f"{warnings}#include <elsewhere/Python.h>\n"})
    rig.run("mini_ops").red()
    report = rig.dsci("report").stdout
    head = "\n".join(report.splitlines()[:6])
    assert "csrc/beta.cpp:501" in head and "Python.h: No such file" in head and "python3-dev" in report


def test_a_killed_compiler_is_put_down_to_memory(rig, tmp_path):
    program(tmp_path, "greedy-g++", 'case "$*" in *" -c "*) kill -9 $$;; esac\nexec g++ "$@"')
    assert "memory" in rig.run("mini_ops", CXX=tmp_path / "greedy-g++").red().cause["message"]


def test_many_cores_run_no_more_compilers_than_fit_the_memory(fresh, tmp_path):
    machine = "import dsci.host.capacity as capacity\ncapacity.usable_memory_mib = lambda: 8192\n"
    write(tmp_path, {"machine/sitecustomize.py": machine})
    program(tmp_path, "slow-g++", 'case " $* " in *" -c "*) sleep 1 ;; esac\nexec g++ "$@"')
    result = fresh.run("mini_ops", DSCI_JOBS=64, PYTHONPATH=tmp_path / "machine", CXX=tmp_path / "slow-g++")
    spans = [
        (item["started"], item["started"] + item["seconds"]) for item in result.green().record["compilations"]
    ]
    assert (
        max(sum(start <= moment + 0.5 < end for start, end in spans) for moment, _ in spans) <= 2 < len(spans)
    )


def test_an_op_may_be_named_in_capitals(rig):
    assert [op["name"] for op in rig.run("mini_ops", "--ops", "BETA").green().record["ops"]] == ["beta"]


def test_an_op_that_cannot_be_built_fails_by_name(rig):
    cause = rig.run("mini_ops", "--ops", "beta,AIO").red().cause
    assert "async_io" in cause["message"] and "requires libaio" in cause["detail"]


def test_an_op_that_links_but_does_not_load_fails(rig, checkout):
    (checkout / "csrc/alpha_two.cpp").unlink()
    message = rig.run("mini_ops").red().cause["message"]
    assert "alpha" in message and "undefined symbol" in message


def test_a_misspelt_op_lists_the_valid_ones_before_any_install(fresh):
    result = fresh.run("mini_ops", "--ops", "alpah").red()
    assert "Did you mean alpha" in result.output and "alpha, async_io, beta" in result.output
    assert not list(fresh.home.glob("workspaces/*/venv"))


def test_a_broken_setup_py_is_located(rig, checkout):
    write(checkout, {"op_builder/all_ops.py": "\n\nraise ValueError('no such luck')\n"})
    cause = rig.run("mini_ops").red().cause
    assert (cause["file"], cause["line"]) == ("op_builder/all_ops.py", 3) and "no such luck" in cause[
        "message"
    ]


def test_the_wheel_holds_the_requested_ops_and_its_record_is_right(rig, checkout):
    write(
        checkout, {"deepspeed/untracked.py": "", "deepspeed/ops/beta_op.cpython-311-x86_64-linux-gnu.so": ""}
    )
    result = rig.run("mini_ops", "--ops", "DS_BUILD_FIRST").green()
    with zipfile.ZipFile(result.folder / result.record["wheel"]) as wheel:
        names = wheel.namelist()
        rows = [
            row.split(",") for row in wheel.read("deepspeed-0.20.3.dist-info/RECORD").decode().splitlines()
        ]
        assert sorted(row[0] for row in rows) == sorted(names)
        for name, checksum, _ in (row for row in rows if row[1]):
            assert checksum[7:] == urlsafe_b64encode(hashlib.sha256(wheel.read(name)).digest()).decode()[:-1]
    assert "deepspeed/untracked.py" in names
    assert [name.split(".")[0] for name in names if name.endswith(".so")] == ["deepspeed/ops/alpha_op"]
    revision = result.record["revisions"]["deepspeed"]
    assert revision["commit"] == git(checkout, "rev-parse", "HEAD") and revision["uncommitted_changes"]


def test_debug_information_only_when_asked_for(rig):
    def has_debug_information(*options):
        result = rig.run("mini_ops", "--ops", "beta", *options).green()
        with zipfile.ZipFile(result.folder / result.record["wheel"]) as wheel:
            return b".debug_info" in wheel.read(
                next(name for name in wheel.namelist() if name.endswith(".so"))
            )

    assert has_debug_information("--debug-info") and not has_debug_information()


def test_a_cut_cache_entry_is_made_again(fresh):
    fresh.run("mini_ops", "--ops", "beta").green()
    objects = [path for path in (fresh.home / "compiler-cache").glob("?/?/*") if path.name != "stats"]
    for path in (
        *objects,
        *fresh.home.glob("workspaces/*/wheels/deepspeed/*/*.*"),
        *fresh.home.glob("toolchains/*/prefix/bin/ccache"),
        *fresh.home.glob("downloads/ccache*"),
    ):
        path.write_bytes(path.read_bytes()[:40])
    result = fresh.run("mini_ops", "--ops", "beta").green()
    assert result.compiled == ["beta.cpp"] and "beta: 105" in result.output


def test_a_source_that_two_ops_share_is_compiled_for_each_only_if_it_can_see_their_names(
    rig, checkout, tmp_path
):
    builders = checkout / "op_builder/all_ops.py"
    edit(builders, 'f"{self.NAME}*.cpp")))', 'f"{self.NAME}*.cpp"))) + ["csrc/both.cpp"]')
    edit(builders, '"").split()', '"").split() + [f"-DTORCH_EXTENSION_NAME={len(self.NAME)}"]')
    write(
        checkout,
        {
            "csrc/both.cpp": '#include "both.h"\nint both() { return BOTH; }\n',
            "csrc/both.h": "#define BOTH 1\n",
        },
    )
    edit(checkout / "csrc/beta.cpp", "MODULE(beta_op, BASE + 5)", "int both();\nMODULE(beta_op, both())")

    def build(turn):
        result = rig.run("mini_ops", DSCI_JOBS=1, MINIATURE_FLAGS=f"-DT{abs(hash(tmp_path))}{turn}").green()
        return result.compiled.count("both.cpp"), re.search(r"^beta: (\d+)", result.output, re.M)[1]

    assert (build(1), build(1)) == ((1, "1"), (0, "1"))
    write(checkout, {"csrc/both.h": "#define BOTH TORCH_EXTENSION_NAME\n"})
    assert (build(2), build(1)) == ((2, "4"), (2, "4"))
