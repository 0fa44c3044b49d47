"""A job file is held to the types of its fields when it is loaded."""

import random
import runpy
from dataclasses import fields, is_dataclass, replace

import pytest
from support.own_jobs import job_text
from support.rig import FIXTURES, PROJECT

from dsci.model.errors import Failure
from dsci.model.job import Job
from dsci.model.type_check import WrongType, conformed
from dsci.project.job_file import load_job

SHIPPED = sorted([*PROJECT.glob("sessions/*.py"), *FIXTURES.glob("released/sessions/*.py")])
STACKS = "(Stack('current', 'mini', '0.20.3'),)"


@pytest.fixture
def load(tmp_path):
    def load(fields, *edit):
        text = "from pathlib import Path\nfrom dsci.model.workflow import *" + job_text("mine", fields)
        (tmp_path / "mine.py").write_text(text.replace(*edit) if edit else text)
        return load_job(tmp_path / "mine.py")

    return load


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ("phases=(Phase('a', ('unit/')),)", "`phases[0].targets` must be a tuple[str, ...], not 'unit/'.\nA tuple of one"),
        ("build=Build(extras=('dev'))", "`build.extras` must be a tuple[str, ...], not 'dev'."),
        ("actions=(BuildSdist(), Phase('a', (), workers='2'))", "`actions[1].workers` must be an int, not '2'."),
        ("phases=(Phase('a', (), workers=True),)", "must be an int, not True"),
        ("phases=(Phase('a', (), workers=1.5),)", "must be an int, not 1.5"),
        ("phases=(Phase('a', (), forked='no'),)", "`phases[0].forked` must be a bool"),
        ("phases=(Phase('a', None),)", "`phases[0].targets` must be a tuple[str, ...], not None."),
        ("variables={'A': 1}", "`variables[0][1]` must be a str, not 1.\n`variables` is a tuple[tuple[str, str], ...]."),
        ("variables=(('AB', 'CD'))", "`variables[0]` must be a tuple[str, str], not 'AB'."),
        ("variables=(('A', 'B', 'C'),)", "`variables[0]` must be a tuple[str, str]"),
        ("phases=(Phase('a', (), ignores=('x.py',)),)", "`phases[0].ignores[0]` must be an Ignore, not 'x.py'."),
        ("phases=(Phase('a', (), check_versions=('rocm',)),)", "must be 'torch' | 'cuda', not 'rocm'."),
        ("actions=(BuildSdist,)", "`actions[0]` must be a Phase | RunCommand | "),
        ("actions=(RunCommand('a', 'make check'),)", "`actions[0].arguments` must be a tuple"),
        ("build=Needs()", "`build` must be a Build, not Needs."),
        ("python_matrix=(3.10,)", "`python_matrix[0]` must be a str, not 3.1."),
        ("diagnostics=('nvidia-smi',)", "`diagnostics[0]` must be a tuple[str | float, ...]"),
        ("companions=(Companion('a', native=NativeBuild('m')),)", "`companions[0].native.modules` must be"),
        ("phases=(Phase('a', ('/',)),)", "`targets` of the phase a has '/', which is outside its project"),
        ("actions=(Phase('a', ('unit', 'unit/../../..')),)", "has 'unit/../../..', which is outside"),
        ("phases=(Phase('a', ('../x.py::t',), folder=''),)", "has '../x.py::t', which is outside"),
        ("phases=(Phase('a', (), folder='../other'),)", "`folder` of the phase a has '../other'"),
        ("phases=(Phase('a', ('unit',), folder='/srv'),)", "`folder` of the phase a has '/srv'"),
    ],
)  # fmt: skip
def test_a_refusal_names_the_file_the_field_and_what_it_takes(load, tmp_path, fields, said):
    with pytest.raises(Failure) as refusal:
        load(fields)
    assert str(refusal.value).startswith(f"In {tmp_path / 'mine.py'}, ") and said in str(refusal.value)


def test_a_stack_is_not_its_name(load):
    with pytest.raises(Failure, match=r"`stacks\[0\]` must be a Stack, not 'current'"):
        load("", STACKS, "('current',)")


@pytest.mark.parametrize(
    ("loose", "exact"),
    [
        ("phases=[Phase('a', ['x', 'y'], ignores=[Ignore('x', 'r')])]", "phases=(Phase('a', ('x', 'y'), ignores=(Ignore('x', 'r'),)),)"),
        ("variables=[['A', '1']], build=Build(extras={'b', 'a'})", "variables=(('A', '1'),), build=Build(extras=('a', 'b'))"),
        ("actions=(RunCommand('a', [Path('x'), 1], variables={'B': '', 'A': ''}),)", "actions=(RunCommand('a', ('x', 1), variables=(('B', ''), ('A', ''))),)"),
        ("phases=(Phase('a', (name for name in 'xy'), marker=None, forked=1, workers=2.0),)", "phases=(Phase('a', ('x', 'y'), forked=True, workers=2),)"),
    ],
)  # fmt: skip
def test_what_can_only_mean_one_thing_is_taken_as_that(load, loose, exact):
    assert repr(load(loose)) == repr(load(exact))


def test_a_stack_may_be_dated_by_a_date(load):
    job = load(
        "", STACKS, "(Stack('current', 'mini', '0.20.3', as_of=__import__('datetime').date(2025, 1, 2)),)"
    )
    assert job.stacks[0].as_of == "2025-01-02"


def test_an_input_may_have_a_number_for_its_default(load):
    job = load("", "manual=True", "manual=True, inputs=(Input('ranks', '--ranks', 'How many', default=4),)")
    assert job.workflow.triggers.inputs[0].default == 4


def test_a_single_runner_or_branch_needs_no_tuple(load):
    job = load("", "Triggers(manual=True), ('ubuntu-24.04',)", "Triggers(push='master'), 'ubuntu-24.04'")
    assert (job.workflow.triggers.push, job.workflow.runner) == ("master", "ubuntu-24.04")


def test_any_action_may_stand_among_the_phases(load):
    job = load("phases=(Phase('a', ()), RunCommand('b', ('true',))), actions=(BuildSdist(),)")
    assert [action.name for action in job.all_actions] == ["sdist", "a", "b"]
    assert [phase.name for phase in job.all_phases] == ["a"]


def test_a_number_may_stand_among_the_words_of_a_command(load):
    job = load("phases=(Phase('a', (), arguments=('--durations', 3)),), diagnostics=(('df', '-B', 1),)")
    assert job.all_phases[0].words == ["--durations", "3"] and job.diagnostics == (("df", "-B", 1),)


def test_a_target_may_leave_its_folder_within_the_project(load):
    targets = ("../deepspeed/test_a.py", ".", "unit/a.py::t[../../../x]", "..hidden")
    assert load(f"phases=(Phase('a', {targets}),)").phases[0].targets == targets


def test_the_jobs_of_every_release_load_unchanged():
    assert len(SHIPPED) > 20
    for file in SHIPPED:
        assert repr(load_job(file)) == repr(runpy.run_path(str(file))["JOB"])


def spoiled(value, rng, place=""):
    """The value with one part, at any depth, replaced by bytes, which no field takes. Also that part's name."""
    if is_dataclass(value) and (not place or rng.random() < 0.9):
        name = rng.choice(fields(value)).name
        part, place = spoiled(getattr(value, name), rng, f"{place}.{name}".lstrip("."))
        return replace(value, **{name: part}), place
    if isinstance(value, tuple) and value and rng.random() < 0.9:
        index = rng.randrange(len(value))
        part, place = spoiled(value[index], rng, f"{place}[{index}]")
        return (*value[:index], part, *value[index + 1 :]), place
    return b"wrong", place


def test_a_wrong_value_is_found_at_any_depth():
    rng, jobs = random.Random(5), [load_job(file) for file in SHIPPED]
    for _ in range(500):
        job, place = spoiled(rng.choice(jobs), rng)
        with pytest.raises(WrongType) as refusal:
            conformed(job, Job)
        assert refusal.value.place == place
