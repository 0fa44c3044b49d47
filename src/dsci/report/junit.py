"""Reading JUnit files as a stream: memory stays small, and a file that was cut short gives what it has."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from xml.parsers import expat

from dsci.model.case import Case, Outcome
from dsci.model.errors import Failure
from dsci.report.plain import last_lines, one_line, plain

_KEPT_CHARACTERS = 16_000
_EXCEPTION = re.compile(r"^E   +(\S.*)(?:\nE(?: .*)?$)*", re.MULTILINE)
_FIXTURE_ERROR = re.compile(r'failed on (?:setup|teardown) with "(.*?)"?$', re.DOTALL)
_COLLECTION_SKIP = re.compile(r"""\(.*, \d+, ['"](?:Skipped: )?(.*)['"]\)$""", re.DOTALL)


def read_cases(path: Path) -> Iterator[Case]:
    """Yield every whole case, then raise Failure if the file is missing or damaged."""
    reader = _Reader()
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = reader.start
    parser.EndElementHandler = reader.end
    parser.CharacterDataHandler = reader.text
    try:
        with path.open("rb") as stream:
            while block := stream.read(1 << 20):
                parser.Parse(block)
                yield from reader.take()
        parser.Parse(b"", True)
    except OSError as error:
        raise Failure(f"{path.name} cannot be read ({error.strerror})") from error
    except (expat.ExpatError, LookupError, ValueError) as error:
        yield from reader.take()
        raise Failure(f"{path.name} is cut short or damaged ({error})") from error
    yield from reader.take()
    if not reader.saw_suite:
        raise Failure(f"{path.name} is not a JUnit file")


class _Reader:
    def __init__(self) -> None:
        self.saw_suite = False
        self._finished: list[Case] = []
        self._attributes: dict[str, str] = {}
        self._properties: dict[str, str] = {}
        self._outcome: Outcome = "passed"
        self._message = ""
        # The ends of a case's texts, and the one that is being read.
        self._texts = {"traceback": "", "output": ""}
        self._reading = ""

    def take(self) -> list[Case]:
        finished, self._finished = self._finished, []
        return finished

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "testcase":
            self._attributes, self._properties = attributes, {}
            self._outcome, self._message, self._texts = "passed", "", dict.fromkeys(self._texts, "")
        elif tag == "property":
            self._properties[attributes.get("name", "")] = attributes.get("value", "")
        elif tag in ("failure", "error", "skipped") and self._outcome != "failed":
            self._outcome = "skipped" if tag == "skipped" else "failed"
            self._message, self._reading = attributes.get("message", ""), "traceback"
            self._texts["traceback"] = ""
        elif tag == "system-out":
            self._reading = "output"
        elif tag in ("testsuite", "testsuites"):
            self.saw_suite = True

    def text(self, text: str) -> None:
        if self._reading:
            self._texts[self._reading] = (self._texts[self._reading] + text)[-_KEPT_CHARACTERS:]

    def end(self, tag: str) -> None:
        self._reading = ""
        if tag == "testcase":
            self._finished.append(self._case())

    def _case(self) -> Case:
        attributes, properties, text = self._attributes, self._properties, self._texts["traceback"]
        case = Case(
            id=properties.get("nodeid") or _guess_id(attributes),
            outcome=self._outcome,
            seconds=_number(attributes.get("time", "0")),
            file=attributes.get("file", ""),
        )
        if "flaky" in properties and case.outcome == "passed":
            case.flaky = one_line(properties["flaky"]) or "No message"
        if case.outcome == "skipped":
            in_collection = self._message == "collection skipped" and _COLLECTION_SKIP.match(text)
            reason = in_collection[1] if in_collection else self._message
            case.message = one_line(reason).removeprefix("Skipped: ") or "No reason given"
        elif case.outcome == "failed":
            if "line" in attributes:
                # pytest's own files count lines from 0.
                case.line = int(_number(attributes["line"])) + ("nodeid" not in properties)
            case.second_try = properties.get("second_try", "")
            if "raised_at" in properties:
                case.raised_at = properties["raised_at"]
                case.file, _, line = case.raised_at.rpartition(":")
                case.line = int(_number(line))
            case.message, case.traceback = _exception_line(self._message, text), text
            case.output = self._texts["output"]
        return case


def _exception_line(message: str, traceback: str) -> str:
    message = plain(message[:2000]).strip()
    if in_fixture := _FIXTURE_ERROR.match(message):
        message = in_fixture[1]
    if message in ("", "collection failure"):
        exceptions = _EXCEPTION.findall(plain(traceback))
        message = exceptions[-1] if exceptions else last_lines(traceback, 1) or message
    return one_line(message.partition("\n")[0]) or "Failed with no message"


def _guess_id(attributes: dict[str, str]) -> str:
    """Undo pytest's `unit.test_x.TestY`, taking capitalised names at the end for classes."""
    name = attributes.get("name", "")
    if not attributes.get("classname"):
        # A module that could not be collected.
        return name.replace(".", "/") + ".py" if re.fullmatch(r"\w+(\.\w+)*(?<!\.py)", name) else name
    module, tail = attributes["classname"].split("."), [name]
    while len(module) > 1 and module[-1][:1].isupper():
        tail.insert(0, module.pop())
    return "::".join(["/".join(module) + ".py", *tail])


def _number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        return 0.0
    return number if math.isfinite(number) and number > 0 else 0.0
