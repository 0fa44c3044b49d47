"""Sharing objects between ops, and the advice on a compiler's error."""

import random
import subprocess

import pytest
from support.repositories import write

from dsci.engine.prepare.compiling.diagnostics import ErrorFinder
from dsci.engine.prepare.compiling.unit import parse_unit
from dsci.host.supervisor import ProcessResult


def test_an_ops_name_is_left_out_only_where_the_preprocessor_cannot_tell(tmp_path):
    rng = random.Random(7)
    lines = [
        "int x;",
        "int TORCH_EXTENSION_NAME;",
        '#include "a.h"',
        "#include <b.h>",
        '  #  include "sub/c.h"',
    ]
    lines += ['#define NEXT "b.h"\n#include NEXT', "#ifdef TORCH_EXTENSION_NAME\nint y;\n#endif"]
    weights, shared = [8, 1, 3, 3, 3, 1, 1], 0
    for _ in range(30):
        names = ["op.cpp", "include/a.h", "include/b.h", "include/sub/c.h"]
        write(
            tmp_path,
            {
                name: "\n".join([f"#pragma once\n// {name}", *rng.choices(lines, weights, k=2), ""])
                for name in names
            },
        )
        given = ["-DTORCH_EXTENSION_NAME=op", f"-I{tmp_path}/include"]
        unit = parse_unit(
            [*given, "-c", f"{tmp_path}/op.cpp", "-o", "op.o"], False, tmp_path, str(tmp_path), False
        )
        plain, ours = (
            subprocess.check_output(["g++", "-E", "-P", "-w", *flags, "op.cpp"], cwd=tmp_path)
            for flags in (given, unit.flags)
        )
        assert plain == ours
        shared += given[0] not in unit.flags
    assert shared >= 5


@pytest.mark.parametrize(
    ("error", "advised"),
    [
        ("fatal error: Python.h: No such file or directory", True),
        ("fatal error: 'Python.h' file not found", True),
        (
            "error: too many arguments to function\nIn file included from /usr/include/python3.11/Python.h:44",
            False,
        ),
    ],
)
def test_pythons_headers_are_advised_only_if_they_are_missing(error, advised):
    finder = ErrorFinder()
    for line in f"csrc/op.cpp:3:1: {error}".splitlines():
        finder.take(line)
    assert ("python3-dev" in finder.failure("op.cpp", ProcessResult(1), []).cause.cure) == advised
