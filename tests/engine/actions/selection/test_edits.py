"""Whatever the edit, a call whose result it changes must have run a block that the comparison names."""

import ast
import random
import sys
import types

import pytest

from dsci.engine.actions.selection.edits import find_edits
from dsci.payload.dsci_payload.recording.probes import add_probes

INPUTS = range(-3, 9)


@pytest.fixture
def probed(monkeypatch):
    """Runs source with probes. Gives its variables, and the set that the lines of its blocks are added to."""

    def run(source):
        hits = set()

        class Probes:
            def __getattr__(self, name):
                hits.add(int(name.removeprefix("at_")))

        recorder = types.SimpleNamespace(probes_for=lambda _: Probes())
        monkeypatch.setitem(sys.modules, "dsci_payload.recording.lookups", recorder)
        tree, variables = ast.parse(source), {"__name__": "probed"}
        add_probes(tree, "probed.py")
        exec(compile(tree, "probed.py", "exec"), variables)
        return variables, hits

    return run


def statements(chance, depth, in_loop=False):
    lines = []
    for _ in range(chance.randint(1, 3)):
        number = chance.randint(0, 6)
        condition = f"x % {number + 2} == {chance.randint(0, 1)}"
        kind = chance.choice(["set", "set", "leave", *(["if", "if", "for", "try"] if depth else [])])
        if kind == "set":
            lines.append(chance.choice([f"x += {number}", f"x = 50 // (x - {number})", "x = abs(x)", "pass"]))
        elif kind == "leave":
            lines.append(f"if {condition}: {chance.choice(['return x', *['break', 'continue'] * in_loop])}")
        else:
            heads = {
                "if": [f"if {condition}:", f"elif x > {number}:", "else:"][: chance.randint(1, 3)],
                "for": ["for _ in range(x % 3):", "else:"][: chance.randint(1, 2)],
                "try": ["try:", "except ZeroDivisionError:", "else:", "finally:"][: chance.randint(2, 4)],
            }[kind]
            for head in heads:
                inner = statements(chance, depth - 1, in_loop or head.startswith("for"))
                lines += [head, *(f"    {line}" for line in inner)]
    return lines


def edited(chance, lines):
    lines, index = list(lines), chance.randrange(len(lines))
    line = lines[index]
    indent = line[: len(line) - len(line.lstrip())]
    new = chance.choice([*statements(chance, 0), "abs = 1", "return -1"])
    lines[index : index + 1] = chance.choice(
        [[], [indent + new], [indent + new, line], [line, indent + new], [f"    {line}"], [line[4:]]]
    )
    return lines


def source_of(lines):
    return "\n".join(
        ["def f(x):", '    """Words."""', *(f"    {line}" for line in lines), "    return x"]
    ).encode()


def result(variables, x):
    try:
        return variables["f"](x)
    except Exception as error:
        return type(error)


@pytest.mark.parametrize("seed", range(4))
def test_no_changed_result_is_left_out(probed, seed):
    chance = random.Random(seed)
    changed = left_out = 0
    for _ in range(40):
        lines = statements(chance, 2)
        old, hits = probed(source_of(lines))
        plain = {}
        exec(source_of(lines), plain)
        assert old["f"].__doc__ == "Words."
        seen = {}
        for x in INPUTS:
            hits.clear()
            assert result(old, x) == result(plain, x)
            seen[x] = set(hits)
        for _ in range(8):
            source, new = source_of(edited(chance, lines)), {}
            try:
                exec(source, new)
            except (SyntaxError, NameError):
                continue
            blocks = {block for edit in find_edits(source_of(lines), source) for block in edit.blocks}
            for x in INPUTS:
                differs = result(plain, x) != result(new, x)
                assert seen[x] & blocks or not differs, (x, source_of(lines).decode(), source.decode())
                changed += differs
                left_out += not seen[x] & blocks
    assert changed > 100 and left_out > 100
