"""A phase's JUnit file: every process's results and every second try, in one."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from xml.etree import ElementTree

from dsci.host.files import write_atomically
from dsci.model.case import Case
from dsci.model.record import PhaseResult

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def write_junit(
    path: Path, result: PhaseResult, cases: Iterable[Case], root: Path, redact: Callable[[str], str]
) -> None:
    def clean(text: str) -> str:
        return _NOT_XML.sub("\ufffd", redact(text))

    def add(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
        return ElementTree.SubElement(
            parent, tag, {name: clean(str(value)) for name, value in attributes.items()}
        )

    counts = result.tests
    document = ElementTree.Element("testsuites")
    total = counts.passed + counts.failed + counts.skipped
    suite = add(
        document, "testsuite", name=result.name, tests=total, failures=counts.failed, skipped=counts.skipped
    )
    for case in cases:
        address, bracket, parameters = case.id.partition("[")
        file, *names = address.split("::")
        *owners, name = (file.removesuffix(".py").replace("/", "."), *names)
        element = add(
            suite,
            "testcase",
            classname=".".join(owners),
            name=name + bracket + parameters,
            file=os.path.relpath(case.file, root),
            line=case.line,
            time=f"{case.seconds:.3f}",
        )
        properties = add(element, "properties")
        add(properties, "property", name="nodeid", value=case.id)
        facts = {"flaky": case.flaky, "second_try": case.second_try, "raised_at": case.raised_at}
        for fact, value in facts.items():
            if value:
                add(properties, "property", name=fact, value=value)
        if case.outcome != "passed":
            tag = "failure" if case.outcome == "failed" else "skipped"
            add(element, tag, message=case.message).text = clean(case.traceback)
        if case.outcome == "failed" and case.output.strip():
            add(element, "system-out").text = clean(case.output)
    write_atomically(path, ElementTree.tostring(document, encoding="utf-8", xml_declaration=True))
