"""The file that a user asks for with pytest's `--junitxml`: all phases of the run, in one."""

from pathlib import Path
from xml.etree import ElementTree

from dsci.model.record import Record


def write_merged_junit(folder: Path, record: Record, target: Path) -> None:
    document = ElementTree.Element("testsuites")
    for phase in record.phases:
        if phase.junit:
            document.extend(ElementTree.parse(folder / phase.junit).getroot())
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(ElementTree.tostring(document, encoding="utf-8", xml_declaration=True))
