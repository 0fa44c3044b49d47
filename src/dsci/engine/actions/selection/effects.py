"""The tests that each changed file can affect."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePosixPath

from dsci.engine.actions.selection.edits import IMPORT, Edit, docstrings_differ, find_edits
from dsci.engine.actions.selection.first_format import FirstFormat
from dsci.engine.actions.selection.mentions import Mentions
from dsci.engine.actions.selection.native import includers_of, users_of_native
from dsci.engine.actions.selection.syntax import UNPARSABLE, check_compiles, module_name
from dsci.engine.actions.selection.use_map import (
    BROWSED,
    IMPORTED,
    RAN,
    READ,
    SHELL,
    Tests,
    UseMap,
    at_start_up,
    union,
)
from dsci.engine.actions.selection.versions import LINK, CommitFiles, Version
from dsci.engine.prepare.sources.tree import NATIVE_SUFFIXES

# They decide what is installed, or how pytest runs.
_SETUP = re.compile(
    r"(requirements|\.dsci)/.*|setup\.(py|cfg)|pyproject\.toml|MANIFEST\.in|(.*/)?(\.?pytest|tox)\.ini"
)
# These matter only to a test that uses them.
_PROSE_AND_TOOLS = re.compile(
    r".*\.(md|rst)|(docs|blogs|examples|docker|azure|release|scripts|ci|benchmarks)/.*|\.[^/]*(/.*)?"
    r"|LICENSE|CODEOWNERS|noxfile\.py|tasks\.py"
)


@dataclass(frozen=True)
class Effect:
    file: str
    tests: Tests
    # How the tests depend on it.
    how: str = "changed"
    # The tests whose start-up it can change. A new snapshot shows which of them are affected.
    after_start_up: Tests = 0
    # If no test passes through it, a reviewer should know.
    is_code: bool = False
    # The function or class, if the change is in one.
    place: str = ""
    line: int = field(default=0, compare=False)
    # The tests of each block that it changes, if it is an edit of Python.
    by_block: tuple[Tests, ...] = field(default=(), compare=False)
    # The names that it changes on import.
    names: frozenset[str] = field(default=frozenset(), compare=False)
    # If nothing reached it, the tests that came nearest. On another machine they may reach it.
    nearby: Tests = field(default=0, compare=False)

    @property
    def where(self) -> str:
        line = f":{self.line}" if self.line else ""
        return f"{self.file}{line} ({self.place})" if self.place else f"{self.file}{line}"


def is_set_up(path: str) -> bool:
    return bool(_SETUP.fullmatch(path))


def is_setting_of_a_tool(path: str) -> bool:
    """Such as `.flake8`. It can change what a linter says of any file."""
    return path.startswith(".") and "/" not in path


def is_prose_or_tool(path: str) -> bool:
    return bool(_PROSE_AND_TOOLS.fullmatch(path)) and not is_set_up(path)


class Recorded:
    """A map, with the source that it was recorded on."""

    def __init__(self, use: UseMap, commit: CommitFiles) -> None:
        self.use, self.commit = use, commit
        self.mentions = Mentions(use, commit)
        self.mentions_at_start_up = Mentions(use, commit, at_start_up(RAN))
        self.first_format = FirstFormat(use, commit) if use.format == 1 else None

    def effect(self, path: str, how: str, *kinds: str, name: str = "") -> Effect:
        """On all that have used the file, or else `name`, in one of these ways."""
        own = union(self.use.users(kind, name or path) for kind in kinds)
        return Effect(
            path, own, how, union(self.use.users(at_start_up(kind), name or path) for kind in kinds)
        )


class Changes:
    """What differs between a map's commit and another version."""

    def __init__(self, recorded: Recorded, version: Version) -> None:
        self._recorded, self._use, self._version = recorded, recorded.use, version
        edited = set(self._use.origin.edited)
        paths = version.differs_from(recorded.commit.id) | edited
        self._old, self._new = recorded.commit.read(paths), version.read(paths)
        # One that neither version holds is a submodule.
        differing = {path for path in paths if self._old.get(path, 0) != self._new.get(path, 1)}
        self._paths = differing | edited | set(filter(self._has_another_mode, paths))

    def effects(self, known: "Changes | None" = None) -> Iterator[Effect]:
        """Leaves out the files that are the same in `known`."""
        for path in sorted(self._paths):
            if not (known and path in known._paths and known._new.get(path) == self._new.get(path)):
                yield from self._of_file(path)

    def _of_file(self, path: str) -> Iterator[Effect]:
        recorded, use = self._recorded, self._use
        used = recorded.effect(path, "changed", READ, IMPORTED, RAN)
        is_used = bool(used.tests or used.after_start_up)
        yield from self._on_listings(path)
        if _SETUP.fullmatch(path):
            yield Effect(path, use.everything, "changed what is installed or how pytest runs")
        elif _PROSE_AND_TOOLS.fullmatch(path) and not (is_used or path.endswith(NATIVE_SUFFIXES)):
            if path not in self._new and path in self._old:
                # setup.py opens README.md, so the job must at least build.
                yield Effect(path, 0, "was deleted")
        elif self._has_another_mode(path) or LINK in (recorded.commit.mode(path), self._version.mode(path)):
            yield Effect(path, use.everything, "changed as a link or in its permissions")
        elif path.endswith(NATIVE_SUFFIXES):
            ops = users_of_native(use, path, self._includers)
            yield replace(used, tests=used.tests | ops, how="is in an op", is_code=True)
        elif path.endswith(".py"):
            yield from self._of_python(path, used)
        elif is_used and path in self._new and not recorded.first_format:
            # Nothing shows which files a shell script opens.
            shells = 0 if _PROSE_AND_TOOLS.fullmatch(path) else use.users(SHELL, "")
            yield replace(used, tests=used.tests | shells, how="changed, and is read")
        else:
            yield Effect(path, use.everything, "changed, and nothing shows who needs it")

    def _on_listings(self, path: str) -> Iterator[Effect]:
        if (path in self._old) != (path in self._new):
            for folder in PurePosixPath(path).parents:
                listed = self._recorded.effect(
                    path, "is in a folder that is listed", BROWSED, name=str(folder)
                )
                if listed.tests or listed.after_start_up:
                    yield listed
                if self._recorded.commit.has_folder(folder):
                    return

    def _of_python(self, path: str, used: Effect) -> Iterator[Effect]:
        recorded, everything = self._recorded, self._use.everything
        is_code = not path.startswith("tests/")
        old, new = self._old.get(path, b""), self._new.get(path, b"")
        try:
            edits = find_edits(old, new)
            check_compiles(new)
        except UNPARSABLE:
            yield Effect(path, everything, "cannot be parsed", is_code=is_code)
            return
        is_whole = path in self._use.origin.edited or (path in self._old) != (path in self._new)
        if (edits or is_whole) and "op_builder" in PurePosixPath(path).parts:
            # setup.py runs the builders too, and nothing records that.
            yield Effect(path, everything, "builds ops")
        elif is_whole and recorded.first_format:
            yield Effect(path, everything, "changed, and the map is of an earlier release")
        elif path in self._use.origin.edited:
            how = "had uncommitted edits when the map was recorded"
            yield replace(used, how=how, after_start_up=everything)
        elif path not in self._new:
            yield replace(used, tests=used.tests | self._seekers_of(path), how="was deleted")
        elif path not in self._old:
            is_unused = is_code and not self._is_used_in_the_change(module_name(path), but_not_in=path)
            yield Effect(path, self._seekers_of(path), "is new", everything, is_unused)
        else:
            yield from (self._of_edit(path, edit, is_code) for edit in edits)
            yield from self._on_text(path, docstrings_differ(old, new))

    def _of_edit(self, path: str, edit: Edit, is_code: bool) -> Effect:
        recorded, use = self._recorded, self._use
        if IMPORT in edit.blocks:
            effect = recorded.effect(path, "changed", IMPORTED)
        else:
            tests, after_start_up = (use.users(kind, path, edit.blocks) for kind in (RAN, at_start_up(RAN)))
            effect = Effect(path, tests, "changed", after_start_up)
        if recorded.first_format:
            effect = replace(effect, tests=recorded.first_format.users(path, edit))
        place = f"{edit.place}.{edit.added}".strip(".")
        if edit.is_in_function:
            is_code &= not effect.after_start_up
        else:
            is_code &= bool(edit.added) and not self._is_used_in_the_change(edit.added)
        return replace(
            effect,
            is_code=is_code,
            place=place,
            line=edit.line,
            by_block=tuple(use.users(RAN, path, [block]) for block in sorted(edit.blocks)),
            names=edit.names,
            nearby=0 if effect.tests or effect.after_start_up else self._nearby(path, edit),
        )

    def _nearby(self, path: str, edit: Edit) -> Tests:
        use = self._use
        if not edit.is_in_function or use.users(at_start_up(RAN), path, [edit.entry]):
            in_file = self._recorded.effect(path, "", IMPORTED, RAN)
            return in_file.tests | in_file.after_start_up
        return use.users(RAN, path, [edit.entry]) or use.users(RAN, path)

    def _on_text(self, path: str, has_other_docstrings: bool) -> Iterator[Effect]:
        """A comment matters to those who read the file, and a docstring also to those who ask for one."""
        recorded = self._recorded
        effect = recorded.effect(path, "changed, and its text is read", READ)
        if has_other_docstrings:
            tests, after_start_up = (
                found.attribute("__doc__") | found.attribute("getdoc") | found.variable(path, "__doc__")
                for found in (recorded.mentions, recorded.mentions_at_start_up)
            )
            effect = Effect(path, effect.tests | tests, effect.how, effect.after_start_up | after_start_up)
        if effect.tests or effect.after_start_up:
            yield effect

    def _seekers_of(self, path: str) -> Tests:
        """The tests that may have looked for a module, whether or not they found it."""
        commit, mentions, module = self._recorded.commit, self._recorded.mentions, PurePosixPath(path)
        while not commit.has_folder(module.parent) or module.stem == "__init__":
            module = module.parent
        tests = mentions.imported(module.stem)
        is_in_package = commit.mode(f"{module.parent}/__init__.py")
        return tests & mentions.imported(module.parent.name) if is_in_package else tests

    def _has_another_mode(self, path: str) -> bool:
        is_in_both = path in self._old and path in self._new
        return is_in_both and self._recorded.commit.mode(path) != self._version.mode(path)

    def _is_used_in_the_change(self, name: str, but_not_in: str = "") -> bool:
        use_of_name = re.compile(rb"(?<!def )(?<!class )\b%b\b" % re.escape(name.encode()))
        sources = (text for path, text in self._new.items() if path.endswith(".py") and path != but_not_in)
        return name.startswith("__") or any(map(use_of_name.search, sources))

    @cached_property
    def _includers(self) -> dict[str, set[str]]:
        changed = (item for item in self._new.items() if item[0].endswith(NATIVE_SUFFIXES))
        return includers_of([*self._recorded.commit.ending_in(NATIVE_SUFFIXES).items(), *changed])
