"""Writes a small package with tests at random, and edits it at random.

Every expression gives a number, and every test prints one. There are few names, so that they hide each other.
Of the members, only `run` is also a word of other packages, which would make the choice wider.
"""

import re
from dataclasses import dataclass, field

BASE = """
import functools

HANDLERS = {}
KINDS = {}
TABLE = {}

def register(key):
    def add(function):
        HANDLERS[key] = function
        return function
    return add

def plus(amount):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*arguments):
            return function(*arguments) + amount
        return wrapper
    return decorate

def refuses(function):
    try:
        function(unknown=1)
    except TypeError:
        return 1
    return 0

class Base:
    bulk = 1

    def __init_subclass__(cls, key="k0"):
        KINDS[key] = cls

    def pace(self):
        return 2

    def run(self):
        return self.bulk + self.pace()
"""
HEAD = "import dataclasses, functools, importlib, json, os\nfrom deepspeed import base"
# What any module can read, though it has imported none of those who set it.
SHARED_TERMS = (
    'base.HANDLERS.get("k{0}", int)()',
    'base.KINDS.get("k{0}", base.Base)().run()',
    'base.TABLE.get("k{0}", 0)',
    'int(os.environ.get("V{0}", 0))',
    'getattr(json, "extra{0}", 0)',
)
# By a name's first letter: how it gives a number.
TERMS = {
    "A": ["{}"],
    "T": ["sum({})", "{}[0]"],
    "f": ["{}()", "{}(3)", "{}(4)", "base.refuses({})"],
    "g": ["{}()"],
    "K": ["{}().run()", "{}.bulk", "{}().pace()", "int(bool({}()))", "len({}.__mro__)"],
    "D": ["{}().a", "{}(b=5).b", "len(repr({}()))", "sum(dataclasses.astuple({}()))", "int({}() == {}(1))"],
    "i": ["{}.run()", "{}.bulk"],
}
# `@` stands for the name, `#` for a digit and `$` for an expression.
DEFINITIONS = [
    ("A", "@ = $"),
    ("A", "@ = $"),
    ("A", "if ($) % 2:\n    @ = $\nelse:\n    @ = $"),
    ("A", "try:\n    from deepspeed.optional import @\nexcept ImportError:\n    @ = $"),
    ("T", "@ = [$, $]"),
    ("T", "@ = [$]\n@.append($)"),
    ("f", "def @(x=$):\n    if x % 2:\n        return $\n    x += 1\n    return x + $"),
    ("f", "def @(x=#):\n    return x * ($)"),
    ("f", "~base.plus($)\ndef @(x=#):\n    return x + $"),
    ("f", "if ($) % 2:\n    def @(x=0):\n        return $\nelse:\n    def @(x=0):\n        return $"),
    ("g", "@ = lambda: $"),
    ("g", "@ = functools.partial(max, $, $)"),
    ("g", "~functools.lru_cache(None)\ndef @():\n    return $"),
    ("g", '_@ = {}\ndef @():\n    if not _@:\n        _@["v"] = $\n    return _@["v"]'),
    ("g", "_@ = None\ndef @():\n    global _@\n    if _@ is None:\n        _@ = $\n    return _@"),
    ("g", '~base.register("k#")\ndef @():\n    return #'),
    ("g", "def make_@(n):\n    def inner():\n        return n + $\n    return inner\n@ = make_@($)"),
    ("K", 'class @(base.Base, key="k#"):\n    bulk = #\n    def pace(self):\n        return #'),
    ("K", "class @(<K>):\n    bulk = $"),
    ("K", "class @(<K>):\n    def __init__(self):\n        self.bulk = #"),
    ("D", "~dataclasses.dataclass\nclass @:\n    a: int = $\n    b: int = #"),
    ("i", "@ = <K>()"),
    ("i", "@ = <K>()\n@.bulk = $"),
]
ACTS = ['base.TABLE["k#"] = $', 'os.environ["V#"] = str($)', "json.extra# = $", "base.Base.bulk = #"]
MEMBERS = [
    "bulk = #",
    "c: int = #",
    "def pace(self):\n    return #",
    "def __len__(self):\n    return #",
    "def run(self):\n    return #",
    "def helper(self):\n    return #",
    "~property\ndef bulk(self):\n    return #",
]
TESTS = [
    "def test_@():\n    print($)",
    "def test_@():\n    print($)",
    "def test_@():\n    print($)",
    "~pytest.mark.parametrize('n', [$, $], ids='ab')\ndef test_@(n):\n    print(n)",
    "~pytest.mark.skipif(($) % 3 == 0, reason='')\ndef test_@():\n    print($)",
    "def test_@(given#):\n    print(given#)",
    "~pytest.fixture(scope='module')\ndef own_@():\n    return $\n"
    "def test_@(own_@):\n    print(own_@)\ndef test_@_again(own_@):\n    print(own_@)",
    "class Test_@:\n    bulk = $\n    def pace(self):\n        return $\n"
    "    def test_it(self):\n        print(self.bulk + self.pace())\nclass Test_@_heir(Test_@):\n    bulk = #",
]
IN_A_FORK = """def test_fork():
    process = multiprocessing.get_context("fork").Process(target=lambda: print($, flush=True))
    process.start()
    process.join()"""
FIXTURES = "~pytest.fixture(scope='{scope}')\ndef given{number}():\n    return $"


@dataclass
class Module:
    name: str
    statements: list[str] = field(default_factory=list)
    # How this module spells each thing that it can use, such as `f1` or `m2.f1`.
    known: list[str] = field(default_factory=list)

    @property
    def exported(self):
        return sorted({name for name in self.known if "." not in name and "(" not in name})


class RandomProject:
    def __init__(self, chance):
        self.chance = chance
        self.modules = {}
        # Only the first four are sure to be imported before the tests start.
        for name in ("m0", "m1", "inner.m2", "m3", "inner.m4", "m5", "m6"):
            self._add(f"deepspeed/{name.replace('.', '/')}.py", f"deepspeed.{name}", chance.randint(3, 6))
        self._importable = list(self.modules.values())
        package = self._add("deepspeed/__init__.py", "deepspeed", 1, self._importable[:4])
        self._importable.append(package)
        conftest = self._add("tests/conftest.py", "", 1, self._early(), "import pytest")
        for number, scope in enumerate(("function", "module", "session")):
            conftest.statements.append(self._fill(FIXTURES.format(scope=scope, number=number), conftest))
        for letter in "abc":
            self._add_tests(f"tests/test_{letter}.py", letter)

    def files(self):
        files = {path: "\n".join(module.statements) + "\n" for path, module in self.modules.items()}
        return {**files, "deepspeed/base.py": BASE, "deepspeed/inner/__init__.py": ""}

    def edited(self):
        """One file with its new text, which is None if it is deleted."""
        chance, files = self.chance, self.files()
        if chance.random() < 0.03:
            added = "deepspeed/optional.py", "A0 = A1 = A2 = 9\n"
            return chance.choice([added, added, (chance.choice(list(self.modules)), None)])
        while True:
            path = chance.choice(list(files))
            module = self.modules.get(path, Module(""))
            edit = chance.choice([self._retype, self._retype, self._retype, self._restate, self._insert_line])
            text = edit(module, files[path])
            # A child that nobody waits for prints into whichever test comes next.
            if text != files[path] and text.count(".join()") >= text.count("process.start()"):
                return path, text

    def _early(self):
        return [*self._importable[:4], self._importable[-1]]

    def _add(self, path, name, count, sources=None, head=""):
        module = Module(name, [HEAD, head])
        sources = list(self.modules.values()) if sources is None else sources
        for source in self.chance.sample(sources, min(len(sources), self.chance.randint(1, 3))):
            module.statements.append(self._import(module, source))
        module.statements += [self._statement(module) for _ in range(count)]
        if name and self.chance.random() < 0.2:
            module.statements.append(f"__all__ = {module.exported}")
        self.modules[path] = module
        return module

    def _add_tests(self, path, letter):
        chance = self.chance
        module = self._add(path, "", 1, self._early(), "import multiprocessing, pytest, subprocess, sys")
        for number in range(4):
            module.statements.append(self._fill(chance.choice(TESTS), module, f"{letter}{number}"))
        inside = Module("")
        line = self._import(inside, chance.choice(self._importable[3:]), may_star=False)
        module.statements.append(self._fill(f"def test_late():\n    {line}\n    print($)", inside))
        if letter == "b":
            module.statements.append(self._fill(IN_A_FORK, module))
        if letter == "c":
            child = Module("")
            line = self._import(child, chance.choice(self._importable))
            script = self._fill(f"{HEAD}\n{line}\nprint($)", child)
            module.statements.append(
                f"def test_child():\n    subprocess.run([sys.executable, '-c', {script!r}])"
            )

    def _import(self, module, source, may_star=True):
        chance, names = self.chance, source.exported or ["A0"]
        name, (parent, _, last) = chance.choice(names), source.name.rpartition(".")
        other = name[0] + str(chance.randrange(3))
        spelt = source.name
        if module.name.count(".") == 1 and parent and chance.random() < 0.5:
            spelt = source.name.removeprefix("deepspeed")
        forms = [
            (f"from {spelt} import {name}", [name]),
            (f"from {spelt} import {name} as {other}", [other]),
            (f"import {source.name}", [f"{source.name}.{one}" for one in names]),
            (f"import {source.name} as z{last}", [f"z{last}.{one}" for one in names]),
            (f"y{last} = importlib.import_module('{source.name}')", [f"y{last}.{one}" for one in names]),
            (
                f"import {source.name} as x{last}",
                [f"getattr(x{last}, '{one[0]}' + '{one[1]}')" for one in names],
            ),
            *[(f"from {parent} import {last}", [f"{last}.{one}" for one in names])] * bool(parent),
            *[(f"from {spelt} import *", names)] * 2 * may_star,
        ]
        line, known = chance.choice(forms)
        module.known += known
        return line

    def _statement(self, module):
        # What a test imports late would make the results of other tests depend on their order.
        is_late = module.name.endswith(("m4", "m5", "m6"))
        if self.chance.random() < 0.15 and not is_late:
            return self._fill(self.chance.choice(ACTS), module)
        choices = [one for one in DEFINITIONS if not (is_late and re.search("register|^class", one[1]))]
        letter, template = self.chance.choice(choices)
        name = letter + str(self.chance.randrange(3))
        # No function calls itself.
        text = self._fill(
            template, Module("", known=[one for one in module.known if one < name or "." in one]), name
        )
        module.known.append(name)
        return text

    def _fill(self, template, module, name=""):
        classes = [one for one in module.known if _letter(one) == "K"] or ["base.Base"]
        text = template.replace("@", name).replace("~", "@").replace("<K>", self.chance.choice(classes))
        text = text.replace("given#", f"given{self.chance.randrange(3)}")
        text = re.sub("#", lambda _: str(self.chance.randrange(3)), text)
        return re.sub(r"\$", lambda _: self._expression(module), text)

    def _expression(self, module):
        chance, luck = self.chance, self.chance.random()
        if luck < 0.15:
            return chance.choice(SHARED_TERMS).format(chance.randrange(3))
        if luck < 0.25 or not module.known:
            return str(chance.randrange(10))
        name = chance.choice(module.known)
        return chance.choice(TERMS[_letter(name)]).replace("{}", name) + chance.choice(["", "", " + 1"])

    def _retype(self, _module, text):
        """Changes a digit, be it a number or part of a name, or the shape of a signature."""
        if not (places := list(re.finditer(r"\d|(?<=x=\d)(?=\):)|(?<=\n    )return(?= )| \+ ", text))):
            return text
        found = self.chance.choice(places)
        new = {"": ", **rest", "return": "yield", " + ": " - "}.get(found[0]) or str(self.chance.randrange(3))
        return text[: found.start()] + new + text[found.end() :]

    def _restate(self, module, text):
        """Adds, removes or moves a statement at the top of a module."""
        chance, statements = self.chance, list(module.statements)
        if not statements:
            return text
        place = chance.randrange(2, len(statements))
        copy = Module(
            module.name, known=[one for one in module.known if one in "\n".join(statements[:place])]
        )
        earlier = self._importable[: self._importable.index(module)] if module.name else self._early()
        match chance.choice(["define", "import", "remove", "move"]):
            case "define":
                statements.insert(place + 1, self._statement(copy))
            case "import" if earlier:
                statements.insert(place + 1, self._import(copy, chance.choice(earlier[:4])))
            case "move":
                statements.insert(chance.randrange(2, len(statements)), statements.pop(place))
            case _:
                del statements[place]
        return "\n".join(statements) + "\n"

    def _insert_line(self, module, text):
        """Adds a member to a class, or adds or removes a line of a body or a decorator."""
        chance, lines = self.chance, text.splitlines()
        classes = [place for place, line in enumerate(lines) if line.startswith("class ")]
        inner = [place for place, line in enumerate(lines) if line.startswith(("    ", "@"))]
        if classes and chance.random() < 0.5:
            member = self._fill(chance.choice(MEMBERS), module).splitlines()
            place = chance.choice(classes) + 1
            while chance.random() < 0.5 and lines[place:] and lines[place].startswith("    "):
                place += 1
            lines[place:place] = [f"    {line}" for line in member]
        elif inner:
            place = chance.choice(inner)
            indent = re.match(" *", lines[place])[0]
            new = [[], [f"{indent}A{chance.randrange(3)} = 7", lines[place]]]
            lines[place : place + 1] = chance.choice(new)
        edited = "\n".join(lines) + "\n"
        try:
            compile(edited, "", "exec")
        except SyntaxError:
            return text
        return edited


def _letter(name):
    return re.search(r"(\w)(' \+ ')?\d('\))?$", name)[1]
