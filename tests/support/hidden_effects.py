"""Changes that break a test which runs none of the changed lines. Each has its files and its edit."""

FIRST, TEST, CONFTEST = "tests/test_a.py", "tests/test_b.py", "tests/conftest.py"
HEAD = "from deepspeed import code"
CODE = "deepspeed/code.py"
REGISTRY = {"deepspeed/registry.py": "KINDS = {}\n"}
CACHED = "import functools\n@functools.lru_cache\ndef bulk():\n    return 1\n"
MODEL = """
    import pydantic
    class Config(pydantic.BaseModel, validate_default=True):
        stage: int = pydantic.Field(1, ge=0)
        bucket: int = 5
"""


def victim(body, head=HEAD):
    return {TEST: f"{head}\ndef test_victim():\n    {body}\n"}


def edit(file, old, new):
    return lambda project: project.edit(file, old, new)


def add(file, text):
    return lambda project: project.write({file: text})


def first(body):
    return {FIRST: f"{HEAD}\ndef test_first():\n    {body}\n"}


def remove(file):
    return lambda project: (project.root / file).unlink()


# These leave a bystander alone.
NARROW = {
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
            "class Old(Base):\n    bulk = 1\n",
            **victim("code.ALL['a'].bulk"),
        },
        edit(CODE, "bulk = 1\n", "bulk = 1\nclass New(Base):\n    pass\n"),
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
            "@pytest.mark.skipif(not code.bulk(), reason='')\ndef test_first():\n    pass\n",
            **victim("assert code.bulk() == 1"),
        },
        edit(CODE, "return 1", "return 2"),
    ),
    "an earlier test fills a cache": (
        {
            CODE: CACHED,
            "tests/test_a.py": "from deepspeed import code\ndef test_first():\n    code.bulk()\n",
            **victim("assert code.bulk() == 1"),
        },
        edit(CODE, "return 1", "return 2"),
    ),
    "an earlier test fills a shared fixture": (
        {
            CODE: "import functools\nclass Model:\n    @functools.cached_property\n    def bulk(self):\n"
            "        return 1\n",
            "tests/conftest.py": "import pytest\nfrom deepspeed import code\n"
            "@pytest.fixture(scope='session')\ndef model():\n    return code.Model()\n",
            "tests/test_a.py": "def test_first(model):\n    model.bulk\n",
            TEST: "def test_victim(model):\n    assert model.bulk == 1\n",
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
            TEST: "class Checks:\n    def bulk(self):\n        return 1\n    def test_victim(self):\n"
            "        assert self.bulk() == 1\nclass TestHeir(Checks):\n    pass\n"
        },
        edit(TEST, "    pass", "    def bulk(self):\n        return 2"),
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
        {CODE: "SIZE = 1\nbulk = lambda: SIZE\n", **victim("assert code.bulk() == 1")},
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
    "a patch decorator names an import that goes": (
        {
            CODE: "import os\nimport json\n",
            TEST: f"from unittest import mock\n{HEAD}\n@mock.patch('deepspeed.code.json')\ndef test_victim(_):\n    pass\n",
        },
        edit(CODE, "import json\n", ""),
    ),
    "a patch.object decorator names a method that is renamed": (
        {
            CODE: "class Engine:\n    def say_hi(self): pass\n",
            TEST: f"from unittest import mock\n{HEAD}\n@mock.patch.object(code.Engine, 'say_hi')\ndef test_victim(_):\n    code.Engine()\n",
        },
        edit(CODE, "def say_hi", "def report"),
    ),
    "a patch's target is a constant": (
        {
            CODE: "def tell(): pass\n",
            **victim(
                "with mock.patch(TARGET): pass",
                f"from unittest import mock\n{HEAD}\nTARGET = 'deepspeed.code.tell'",
            ),
        },
        edit(CODE, "def tell", "def report"),
    ),
    "an attrgetter is made on import": (
        {
            CODE: "import operator\nclass Op:\n    cost = 1\nKEY = operator.attrgetter('cost')\n",
            **victim("assert code.KEY(code.Op()) == 1"),
        },
        edit(CODE, "= 1", "= 2"),
    ),
    "a template is a constant": (
        {
            CODE: "class Op:\n    cost = 1\nFORM = '{0.cost}'\n",
            **victim("assert code.FORM.format(code.Op()) == '1'"),
        },
        edit(CODE, "= 1", "= 2"),
    ),
    "an earlier test makes the singleton whose class attribute changes": (
        {
            CODE: "class Impl:\n    ranks = 1\n_ONE = None\ndef get():\n    global _ONE\n    if _ONE is None:\n"
            "        _ONE = Impl()\n    return _ONE\n",
            **first("code.get()"),
            **victim("assert code.get().ranks == 1"),
        },
        edit(CODE, "ranks = 1", "ranks = 2"),
    ),
    "an earlier test fills a cache with two underscores": (
        {
            CODE: "__cache = {}\ndef bulk():\n    if not __cache:\n        __cache[0] = 1\n    return __cache[0]\n",
            **first("code.bulk()"),
            **victim("assert code.bulk() == 1"),
        },
        edit(CODE, "= 1", "= 2"),
    ),
    "a shared fixture asks for another by name": (
        {
            CODE: "def bulk():\n    return 1\n",
            CONFTEST: f"import pytest\n{HEAD}\n@pytest.fixture(scope='session')\ndef inner():\n    return code.bulk()\n"
            "@pytest.fixture(scope='session')\ndef outer(request):\n    return request.getfixturevalue('inner')\n",
            FIRST: "def test_first(outer):\n    pass\n",
            TEST: "def test_victim(outer):\n    assert outer == 1\n",
        },
        edit(CODE, "1", "2"),
    ),
    "a factory's class gets another argument": (
        {
            CODE: "def make(n):\n    class Op:\n        bulk = n\n    return Op\nA = make(1)\nB = make(2)\nC = make(2)\nD = make(2)\nE = make(1)\n",
            **victim("assert code.C.bulk == 2"),
        },
        edit(CODE, "C = make(2)", "C = make(1)"),
    ),
    "an alias goes to a factory's other class": (
        {
            CODE: "def make(n):\n    class Op:\n        bulk = n\n    return Op\nA = make(1)\nB = make(2)\nDefault = A\n",
            **victim("assert code.Default.bulk == 1"),
        },
        edit(CODE, "Default = A", "Default = B"),
    ),
    "a dataclass's ClassVar is set from elsewhere": (
        {
            CODE: "import dataclasses, typing\n@dataclasses.dataclass\nclass C:\n    limit: typing.ClassVar[int] = 0\nC.limit = 1\n",
            **victim("assert code.C.limit == 1"),
        },
        edit(CODE, "= 1", "= 2"),
    ),
    "an InitVar's default changes": (
        {
            CODE: "import dataclasses\n@dataclasses.dataclass\nclass C:\n    ranks: dataclasses.InitVar[int] = 1\n"
            "    def __post_init__(self, ranks):\n        self.bulk = ranks\n",
            **victim("assert code.C().bulk == 1"),
        },
        edit(CODE, "= 1", "= 2"),
    ),
    "a field's validator sees its new default": (
        {
            CODE: "import pydantic\nclass C(pydantic.BaseModel, validate_default=True):\n    low: int = 0\n    high: int = 9\n"
            "    @pydantic.field_validator('high')\n    def check(cls, value, info):\n        assert value > info.data['low']\n        return value\n",
            **victim("code.C(low=5)"),
        },
        edit(CODE, "= 9", "= 4"),
    ),
    "a new field accepts a key that must be refused": (
        {
            CODE: "import pydantic\nclass C(pydantic.BaseModel, extra='forbid'):\n    low: int = 0\n",
            TEST: f"import pytest\n{HEAD}\n@pytest.mark.parametrize('given', [{{'pin': True}}])\ndef test_victim(given):\n"
            "    with pytest.raises(ValueError): code.C(**given)\n",
        },
        edit(CODE, "= 0\n", "= 0\n    pin: bool = False\n"),
    ),
    "vars is passed on": (
        {
            CODE: "import dataclasses\n@dataclasses.dataclass\nclass C:\n    bulk: int = 1\n",
            **victim("assert '1' in json.dumps(code.C(), default=vars)", f"import json\n{HEAD}"),
        },
        edit(CODE, "= 1", "= 2"),
    ),
    "a module goes that a test only found": (
        {
            "deepspeed/extra.py": "A = 1\n",
            **victim(
                "assert importlib.util.find_spec('deepspeed.extra')", "import importlib.util, deepspeed"
            ),
        },
        remove("deepspeed/extra.py"),
    ),
    "a module replaces itself": (
        {
            CODE: "import sys, types\nclass Op:\n    bulk = 1\nclass Lazy(types.ModuleType):\n    def __getattr__(self, name):\n"
            "        try: return globals()[name]\n        except KeyError: raise AttributeError(name)\nsys.modules[__name__] = Lazy(__name__)\n",
            **victim("assert code.Op.bulk == 1"),
        },
        edit(CODE, "= 1", "= 2"),
    ),
    "class members that are listed change places": (
        {
            CODE: "class Steps:\n    a = 1\n    b = 2\n",
            **victim("assert [v for k, v in vars(code.Steps).items() if len(k) == 1] == [1, 2]"),
        },
        edit(CODE, "a = 1\n    b = 2", "b = 2\n    a = 1"),
    ),
    "a spawned rank reads a constant": (
        {
            CODE: "RANKS = 1\ndef work():\n    assert RANKS == 1\n",
            **victim(
                "p = mp.get_context('spawn').Process(target=code.work); p.start(); p.join(); assert not p.exitcode",
                f"import multiprocessing as mp\n{HEAD}",
            ),
        },
        edit(CODE, "RANKS = 1", "RANKS = 2"),
    ),
    "a forked rank reads a constant": (
        {
            CODE: "RANKS = 1\ndef work():\n    assert RANKS == 1\n",
            **victim(
                "p = mp.get_context('fork').Process(target=code.work); p.start(); p.join(); assert not p.exitcode",
                f"import multiprocessing as mp\n{HEAD}",
            ),
        },
        edit(CODE, "RANKS = 1", "RANKS = 2"),
    ),
    "an earlier test caches a dataclass whose default changes": (
        {
            CODE: "import dataclasses, functools\n@dataclasses.dataclass\nclass C:\n    ranks: int = 1\n"
            "@functools.lru_cache\ndef get():\n    return C()\n",
            **first("code.get()"),
            **victim("assert code.get().ranks == 1"),
        },
        edit(CODE, "= 1", "= 2"),
    ),
    "a package stops importing a module that registers itself": (
        {
            **REGISTRY,
            "deepspeed/dense.py": "from .registry import KINDS\nclass Dense: pass\nKINDS['dense'] = Dense\n",
            "deepspeed/__init__.py": "from .dense import Dense\n",
            **victim("registry.KINDS['dense']", "from deepspeed import registry"),
        },
        edit("deepspeed/__init__.py", "from .dense import Dense\n", ""),
    ),
}
# These may choose every test.
WIDE = {
    "an earlier test initialises os.environ": (
        {
            CODE: "import os\ndef port():\n    if 'PORT' not in os.environ:\n        os.environ['PORT'] = '1'\n    return os.environ['PORT']\n",
            **first("code.port()"),
            **victim("assert code.port() == '1'"),
        },
        edit(CODE, "'1'", "'2'"),
    ),
    "a logger's level is set through a module": (
        {
            "deepspeed/log.py": "import logging\nlogger = logging.getLogger('ds')\n",
            CODE: "from . import log\nlog.logger.setLevel(10)\n",
            **victim("assert code.log.logger.isEnabledFor(10)"),
        },
        edit(CODE, "10", "30"),
    ),
    "two imports that set the same thing change places": (
        {
            "deepspeed/a.py": "import sys\nsys.setrecursionlimit(2000)\n",
            "deepspeed/b.py": "import sys\nsys.setrecursionlimit(3000)\n",
            "deepspeed/__init__.py": "from . import a\nfrom . import b\n",
            CODE: "",
            **victim("assert sys.getrecursionlimit() == 3000", f"import sys\n{HEAD}"),
        },
        edit("deepspeed/__init__.py", "a\nfrom . import b", "b\nfrom . import a"),
    ),
    "an act's arguments change places": (
        {
            CODE: "import gc\ngc.set_threshold(700, 20)\n",
            **victim("assert gc.get_threshold()[0] == 700", f"import gc\n{HEAD}"),
        },
        edit(CODE, "700, 20", "20, 700"),
    ),
    "the key of a library's table is a variable": (
        {
            CODE: "import mimetypes\ndef add(key):\n    mimetypes.suffix_map[key] = '.tar'\nadd('.a')\n",
            **victim("mimetypes.suffix_map['.a']", f"import mimetypes\n{HEAD}"),
        },
        edit(CODE, "'.a'", "'.b'"),
    ),
    "an act is an imported bound method": (
        {
            CODE: "from random import seed\nseed(1)\n",
            **victim("assert random.random() < 0.2", f"import random\n{HEAD}"),
        },
        edit(CODE, "(1)", "(2)"),
    ),
    "a virtual subclass is no longer registered": (
        {
            CODE: "import abc\nclass Base(abc.ABC): pass\nclass Impl: pass\nBase.register(Impl)\n",
            **victim("assert isinstance(code.Impl(), code.Base)"),
        },
        edit(CODE, "Base.register(Impl)\n", ""),
    ),
    "a conftest keeps a value on pytest": (
        {
            CONFTEST: "import pytest\ndef pytest_configure():\n    pytest.ranks = 1\n",
            **victim("assert pytest.ranks == 1", "import pytest"),
        },
        edit(CONFTEST, "= 1", "= 2"),
    ),
    "a hook keeps a value on each item": (
        {
            CONFTEST: "def pytest_collection_modifyitems(items):\n    for item in items:\n        item.ranks = 1\n",
            TEST: "def test_victim(request):\n    assert request.node.ranks == 1\n",
        },
        edit(CONFTEST, "= 1", "= 2"),
    ),
    "a file goes that a test only looked for": (
        {
            "deepspeed/data.json": "{}",
            CODE: "",
            **first("open('deepspeed/data.json').close()"),
            **victim("assert os.path.isfile('deepspeed/data.json')", "import os"),
        },
        remove("deepspeed/data.json"),
    ),
    "a late hook calls what the import called": (
        {
            CODE: "SIZES = []\ndef grow(n):\n    SIZES.append(min(n, 8))\ngrow(1)\n",
            CONFTEST: f"{HEAD}\ndef pytest_collection_finish():\n    code.grow(8)\n",
            **victim("assert code.SIZES[-1] == 8"),
        },
        edit(CODE, "8", "4"),
    ),
}
