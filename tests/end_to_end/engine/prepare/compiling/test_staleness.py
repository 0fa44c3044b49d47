"""After any edits, a cached build must give what a clean compile of the same files gives."""

import os
import random
import re
import subprocess
import sysconfig

from support.rig import FIXTURES

ROUNDS = int(os.environ.get("DSCI_TEST_ROUNDS", "5"))


def renumber(rng, checkout, _history):
    path = rng.choice(
        [path for path in sources(checkout) if re.search(r"\b\d+ \*|BASE \d", path.read_text())]
    )
    stat = path.stat()
    same_size = re.sub(r"(BASE |return )\d", rf"\g<1>{rng.randint(1, 9)}", path.read_text())
    path.write_text(same_size)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def shadow(rng, checkout, _history):
    path = checkout / rng.choice(["csrc/first/base.h", "csrc/base.h"])
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#pragma once\n#define BASE {rng.randint(100, 999)}\n")


def delete_header(rng, checkout, _history):
    if headers := sorted(checkout.glob("csrc/**/base.h")):
        rng.choice(headers).unlink()


def swap_names(rng, checkout, _history):
    first, second = rng.sample(sorted(checkout.glob("csrc/alpha_*.cpp")), 2)
    first.rename(checkout / "spare")
    second.rename(first)
    (checkout / "spare").rename(second)


def revert(rng, checkout, history):
    for path in sources(checkout):
        path.unlink()
    for path, text in rng.choice(history).items():
        path.write_text(text)


def sources(checkout):
    return sorted(path for path in (checkout / "csrc").rglob("*") if path.is_file())


def clean_value(checkout, folder):
    """alpha's value by plain g++, or None if that fails."""
    (folder / "main.cpp").write_text(
        '#include <stdio.h>\nint one(); int two(); int three();\nint main() { printf("%d", one() + two() + three()); }'
    )
    includes = ["csrc/first", "csrc/includes", FIXTURES / "small_torch", sysconfig.get_path("include")]
    files = [folder / "main.cpp", *checkout.glob("csrc/alpha_*.cpp")]
    command = ["g++", *(f"-I{path}" for path in includes), *files, "-o", folder / "clean"]
    if subprocess.run(command, cwd=checkout, capture_output=True).returncode:
        return None
    return subprocess.check_output([folder / "clean"], text=True)


def test_a_cached_build_behaves_like_a_clean_one(rig, checkout, tmp_path):
    rng = random.Random(20)
    history = []
    for _ in range(ROUNDS):
        history.append({path: path.read_text() for path in sources(checkout)})
        for change in rng.sample([renumber, shadow, delete_header, swap_names, revert], 3):
            change(rng, checkout, history)
        result = rig.run("mini_ops", "--ops", "alpha", DSCI_JOBS=1)
        if expected := clean_value(checkout, tmp_path):
            assert f"alpha: {expected}\n" in result.green().output
        else:
            assert "base.h" in result.red().cause["message"]
