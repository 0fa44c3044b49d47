"""Changes that break a test which runs none of the changed lines. It must be chosen, and a bystander must not."""

import pytest
from support.repositories import commit

TEST = "tests/test_b.py"
CODE = "deepspeed/code.py"
REGISTRY = {"deepspeed/registry.py": "KINDS = {}\n"}
CACHED = "import functools\n@functools.lru_cache\ndef size():\n    return 1\n"
MODEL = """
    import pydantic
    class Config(pydantic.BaseModel, validate_default=True):
        stage: int = pydantic.Field(1, ge=0)
        bucket: int = 5
"""


def victim(body, head="from deepspeed import code"):
    return {TEST: f"{head}\ndef test_victim():\n    {body}\n"}


def edit(file, old, new):
    return lambda project: project.edit(file, old, new)


def add(file, text):
    return lambda project: project.write({file: text})


CASES = {
    "a star import replaces a module's name": (
        {
            "deepspeed/constants.py": "SIZE = 1\n",
            CODE: "import copy\nfrom .constants import *\ndef clone():\n    return copy.copy(SIZE)\n",
            **victim("code.clone()"),
        },
        edit("deepspeed/constants.py", "SIZE", "from copy import copy\nSIZE"),
    ),
    "a package stops exporting a function": (
        {
            "deepspeed/ops/__init__.py": "from .adam import step, other\n",
            "deepspeed/ops/adam.py": "def step(): pass\ndef other(): pass\n",
            **victim("short.step()", "import deepspeed.ops as short"),
        },
        edit("deepspeed/ops/__init__.py", "step, ", ""),
    ),
    "an unused import filled a registry": (
        {
            **REGISTRY,
            "deepspeed/dense.py": "from .registry import KINDS\nKINDS['dense'] = 1\n",
            CODE: "from . import dense\nfrom .registry import KINDS\n",
            **victim("code.KINDS['dense']"),
        },
        edit(CODE, "from . import dense\n", ""),
    ),
    "a new subclass registers itself over an older one": (
        {
            CODE: "ALL = {}\nclass Base:\n    def __init_subclass__(cls):\n        ALL['a'] = cls\n"
            "class Old(Base):\n    size = 1\n",
            **victim("code.ALL['a'].size"),
        },
        edit(CODE, "size = 1\n", "size = 1\nclass New(Base):\n    pass\n"),
    ),
    "a new subclass is listed": (
        {CODE: "class Base:\n    pass\n", **victim("assert not code.Base.__subclasses__()")},
        edit(CODE, "pass\n", "pass\nclass New(Base):\n    pass\n"),
    ),
    "a module that only a test imports cannot be imported": (
        {CODE: "import os\n", **victim("import deepspeed.code", "")},
        edit(CODE, "import os", "import os, no_such_module"),
    ),
    "a module appears that a test found missing": (
        victim("with pytest.raises(ImportError): import deepspeed.extra", "import pytest"),
        add("deepspeed/extra.py", ""),
    ),
    "a module appears in a folder that a test lists": (
        victim(
            "assert len(list(pkgutil.iter_modules(deepspeed.__path__))) == 0", "import deepspeed, pkgutil"
        ),
        add("deepspeed/extra.py", ""),
    ),
    "another file's skipif fills a cache": (
        {
            CODE: CACHED,
            "tests/test_a.py": "import pytest\nfrom deepspeed import code\n"
            "@pytest.mark.skipif(not code.size(), reason='')\ndef test_first():\n    pass\n",
            **victim("assert code.size() == 1"),
        },
        edit(CODE, "return 1", "return 2"),
    ),
    "an earlier test fills a cache": (
        {
            CODE: CACHED,
            "tests/test_a.py": "from deepspeed import code\ndef test_first():\n    code.size()\n",
            **victim("assert code.size() == 1"),
        },
        edit(CODE, "return 1", "return 2"),
    ),
    "an earlier test fills a shared fixture": (
        {
            CODE: "import functools\nclass Model:\n    @functools.cached_property\n    def size(self):\n"
            "        return 1\n",
            "tests/conftest.py": "import pytest\nfrom deepspeed import code\n"
            "@pytest.fixture(scope='session')\ndef model():\n    return code.Model()\n",
            "tests/test_a.py": "def test_first(model):\n    model.size\n",
            TEST: "def test_victim(model):\n    assert model.size == 1\n",
        },
        edit(CODE, "return 1", "return 2"),
    ),
    "a helper has its asserts rewritten": (
        {
            "tests/conftest.py": "import pytest\npytest.register_assert_rewrite('checks')\n",
            "tests/checks.py": "def check():\n    assert 1\n",
            **victim("checks.check()", "import checks"),
        },
        edit("tests/checks.py", "assert 1", "assert 0"),
    ),
    "a script is started in its own folder": (
        {
            "examples/run.sh": "exit 0\n",
            **victim("subprocess.run(['sh', 'run.sh'], cwd='examples', check=True)", "import subprocess"),
        },
        edit("examples/run.sh", "exit 0", "exit 1"),
    ),
    "a Python script reads a constant": (
        {
            CODE: "SIZE = 1\n",
            "examples/run.py": "import sys\nsys.path.append('..')\nfrom deepspeed.code import *\nassert SIZE == 1\n",
            **victim(
                "subprocess.run([sys.executable, 'run.py'], cwd='examples', check=True)",
                "import subprocess, sys, deepspeed.code",
            ),
        },
        edit(CODE, "1", "2"),
    ),
    "a subclass of a test class gains a method": (
        {
            TEST: "class Checks:\n    def size(self):\n        return 1\n    def test_victim(self):\n"
            "        assert self.size() == 1\nclass TestHeir(Checks):\n    pass\n"
        },
        edit(TEST, "    pass", "    def size(self):\n        return 2"),
    ),
    "a call that must fail no longer does": (
        {
            CODE: "def step(a):\n    pass\n",
            **victim(
                "with pytest.raises(TypeError): code.step(1, b=2)",
                "import pytest\nfrom deepspeed import code",
            ),
        },
        edit(CODE, "(a)", "(a, **rest)"),
    ),
    "a name is computed": (
        {CODE: "SIZE_1 = 1\n", **victim("assert getattr(code, f'SIZE_{1}') == 1")},
        edit(CODE, "= 1", "= 2"),
    ),
    "a module's names are listed": (
        {CODE: "A = 1\n", **victim("assert [name for name in dir(code) if name.isupper()] == ['A']")},
        edit(CODE, "A =", "B = A ="),
    ),
    "a signature is inspected": (
        {
            CODE: "def step(a=1):\n    pass\n",
            **victim(
                "assert str(inspect.signature(code.step)) == '(a=1)'",
                "import inspect\nfrom deepspeed import code",
            ),
        },
        edit(CODE, "a=1", "a=2"),
    ),
    "a docstring is read": (
        {CODE: 'def step():\n    "Old."\n', **victim("assert code.step.__doc__ == 'Old.'")},
        edit(CODE, "Old", "New"),
    ),
    "an alias becomes a copy": (
        {CODE: "A = []\nB = A\n", **victim("assert code.A is code.B")},
        edit(CODE, "B = A", "B = list(A)"),
    ),
    "a lambda reads a constant": (
        {CODE: "SIZE = 1\nsize = lambda: SIZE\n", **victim("assert code.size() == 1")},
        edit(CODE, "= 1", "= 2"),
    ),
    "a class gains a method that only a library calls": (
        {
            CODE: "import json\nclass Encoder(json.JSONEncoder):\n    pass\n",
            **victim(
                "assert json.dumps(1, cls=code.Encoder) == '1'", "import json\nfrom deepspeed import code"
            ),
        },
        edit(CODE, "    pass", "    def encode(self, value):\n        return ''"),
    ),
    "a field's default is refused": (
        {CODE: MODEL, **victim("code.Config().bucket")},
        edit(CODE, "Field(1,", "Field(-1,"),
    ),
    "a field's default is dumped": (
        {CODE: MODEL, **victim("assert sum(code.Config().model_dump().values()) == 6")},
        edit(CODE, "= 5", "= 6"),
    ),
    "a field refuses a value from elsewhere": (
        {CODE: MODEL, **victim("code.Config(**GIVEN)", "from deepspeed import code\nGIVEN = {'stage': 0}")},
        edit(CODE, "ge=0", "ge=1"),
    ),
}
BYSTANDER = {"tests/test_0.py": "import deepspeed\ndef test_bystander():\n    assert deepspeed\n"}


@pytest.mark.parametrize("name", CASES)
def test_the_victim_is_chosen(mapped, name):
    files, change = CASES[name]
    project = mapped({**files, **BYSTANDER}, forked="skipif" in name).record()
    assert {test.outcome for test in project.use.tests} == {"passed"}, project.log
    change(project)
    broken = {name for name, (outcome, _) in project.run().items() if outcome == "failed"}
    chosen = {test.id for test in project.choice().chosen}
    assert broken and broken <= chosen and "test_0.py::test_bystander" not in chosen


def test_a_models_field_chooses_only_its_readers(mapped):
    tests = "".join(f"def test_{name}():\n    code.Config().{name}\n" for name in ("stage", "bucket"))
    project = mapped({CODE: MODEL, TEST: f"from deepspeed import code\n{tests}"}).record()
    project.edit(CODE, "= 5", "= 6\n    pin: bool = False")
    assert project.chosen() == ["bucket"]


def test_a_shared_fixtures_clean_up_belongs_to_the_tests_that_use_it(mapped):
    files = {
        CODE: "def close():\n    pass\n",
        "tests/test_a.py": """
            import pytest
            from deepspeed import code

            @pytest.fixture(scope="session")
            def engine():
                yield
                code.close()

            def test_user(engine):
                pass
        """,
        TEST: "def test_last():\n    pass\n",
    }
    project = mapped(files).record()
    project.edit(CODE, "pass", "raise OSError")
    assert project.chosen() == ["user"]


def test_a_file_changes_other_than_in_content(mapped):
    files = {"deepspeed/a.py": "SIZE = 1\n", "deepspeed/b.py": "SIZE = 2\n", "scripts/run.sh": "#!/bin/sh\n"}
    body = "subprocess.run(['scripts/run.sh']); assert code.SIZE == 1"
    project = mapped({**files, **victim(body, "import subprocess\nfrom deepspeed import code")})
    (project.root / "scripts/run.sh").chmod(0o755)
    (project.root / CODE).symlink_to("a.py")
    commit(project.root)
    assert not project.record().chosen()
    (project.root / "scripts/run.sh").chmod(0o644)
    assert project.chosen() == ["victim"]
    project.undo()
    (project.root / CODE).unlink()
    (project.root / CODE).symlink_to("b.py")
    assert project.chosen() == ["victim"]
    project.undo()
    project.edit("deepspeed/a.py", "1", "3")
    assert project.chosen() == ["victim"]
