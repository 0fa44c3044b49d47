"""The commands of a hand-written workflow, as far as they can be read without running it."""

import posixpath
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from dsci.report.outline import counted

_SUBSTITUTION = r"\$\((?:[^()'\"]|'[^']*'|\"[^\"]*\"|\([^()]*\))*\)"
_QUOTED = rf"'[^']*'|\"(?:\\.|{_SUBSTITUTION}|[^\"\\])*\""
_WORD = rf"(?:{_QUOTED}|{_SUBSTITUTION}|\$\{{[^}}]*\}}|\\.|[^\s;&|<>()])+"
_TOKEN = re.compile(
    rf"(?P<skipped>\#[^\n]*|(?:\d|&)?[<>]+&?[ \t]*(?:{_WORD})?)"
    rf"|(?P<word>\[\[.*?\]\]|{_WORD})|&&|\|\||[;&|\n()]",
    re.DOTALL,
)
_HERE_DOCUMENT = re.compile(r"(?<!<)<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n(.*?)^\s*\1$", re.DOTALL | re.MULTILINE)
_EXPRESSION = re.compile(r"\$\{\{\s*(.*?)\s*\}\}")
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)
_DEFAULT_OF_A_CASE = re.compile(r"^\s*\*\).*?;;", re.DOTALL | re.MULTILINE)
_FAILING_EXIT = re.compile(r"\bexit +[^0\s]")
_BEFORE_A_CONDITION = ("if", "elif", "while", "until")
# These stand before the command that does the work.
_LEADING = (*_BEFORE_A_CONDITION, "then", "else", "do", "!", "{", "sudo", "env", "exec", "time", "xargs")
_NO_COMMAND = {"for", "case", "esac", "fi", "done", "}"}


@dataclass(frozen=True)
class OldCommand:
    # Variables with one known value are filled in. For an action, they are `uses` and its name.
    words: tuple[str, ...]
    # Where it runs, from the repository's root.
    folder: str = "."
    # What a here-document gives it.
    script: str = ""
    # False if its exit status only steers the script, as in `if grep ...; then echo`.
    can_fail_the_step: bool = True

    def path(self, word: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, word))

    def __str__(self) -> str:
        script = f" (a script of {counted(len(self.script.splitlines()), 'line')})" if self.script else ""
        return " ".join(" ".join(self.words).split()) + script


def commands_of(workflow: Mapping[str, Any]) -> Iterator[OldCommand]:
    for job in workflow["jobs"].values():
        if "uses" in job:
            yield OldCommand(("uses", job["uses"]))
        for step in job.get("steps", ()):
            if "uses" in step:
                yield OldCommand(("uses", step["uses"]))
                continue
            own = ChainMap(step, *(part.get("defaults", {}).get("run", {}) for part in (job, workflow)))
            folder = own.get("working-directory", ".")
            if own.get("shell", "").startswith("python"):
                yield OldCommand(("python", "-"), folder, step["run"])
            else:
                variables = _variables(workflow) | _variables(job) | _variables(step)
                yield from read_script(step["run"], folder, variables)


def settings_of(workflow: Mapping[str, Any]) -> dict[str, str]:
    """The variables of the workflow and its jobs."""
    return {
        name: value
        for part in (workflow, *workflow["jobs"].values())
        for name, value in _variables(part).items()
    }


def _variables(part: Mapping[str, Any]) -> dict[str, str]:
    if not isinstance(given := part.get("env"), dict):
        return {}
    return {name: value for name, value in given.items() if "${{" not in value}


def read_script(script: str, folder: str, variables: Mapping[str, str]) -> Iterator[OldCommand]:
    known = dict(variables)
    script = _EXPRESSION.sub(lambda found: "${" + found[1].removeprefix("env.") + "}", script)
    documents = iter([found[3] for found in _HERE_DOCUMENT.finditer(script)])
    script = _HERE_DOCUMENT.sub(r" HERE_DOCUMENT\2", script).replace("\\\n", " ")
    # A `case` exits by default to refuse an input, and the job checks its inputs itself.
    exits = bool(_FAILING_EXIT.search(_DEFAULT_OF_A_CASE.sub("", script)))
    in_condition = False
    for typed, end in _simple_commands(script):
        in_condition = typed[0] in _BEFORE_A_CONDITION or (in_condition and typed[0] not in ("then", "do"))
        for word in typed:
            for inner in re.findall(_SUBSTITUTION, "" if word.startswith("'") else word):
                yield from read_script(inner[2:-1], folder, known)
        document = next(documents, "") if "HERE_DOCUMENT" in typed else ""
        words = [_value(word, known) for word in typed if word != "HERE_DOCUMENT"]
        while words and (words[0] in (*_LEADING, "export") or _ASSIGNMENT.match(words[0])):
            if (assigned := _ASSIGNMENT.match(words.pop(0))) and "$" not in assigned[2]:
                # Which branch of a script runs is not known, so a second value makes it unknown.
                is_first = known.setdefault(assigned[1], assigned[2]) == assigned[2]
                known[assigned[1]] = assigned[2] if is_first else f"${assigned[1]}"
        if words[:1] == ["cd"]:
            folder = OldCommand((), folder).path(words[-1])
        elif words and words[0] not in _NO_COMMAND:
            only_steers = in_condition or end in ("|", "&&", "||")
            yield OldCommand(tuple(words), folder, document, exits or not only_steers)


def _simple_commands(script: str) -> Iterator[tuple[list[str], str]]:
    """The words of each, and the operator that ends it."""
    words: list[str] = []
    open_brackets = 0
    for token in _TOKEN.finditer(f"{script}\n"):
        if token["word"]:
            words.append(token["word"])
        elif not token["skipped"]:
            is_pattern_of_a_case = token[0] == ")" and not open_brackets
            open_brackets = max(0, open_brackets + (token[0] == "(") - (token[0] == ")"))
            if words and not is_pattern_of_a_case:
                yield words, token[0]
            words = []


def _value(word: str, variables: Mapping[str, str]) -> str:
    bare = re.sub(_QUOTED, lambda found: found[0][1:-1], word)
    return _VARIABLE.sub(lambda found: variables.get(found[1] or found[2], found[0]), bare)
