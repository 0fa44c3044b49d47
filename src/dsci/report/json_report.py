"""The report for programs: the whole record, and what the report adds to it."""

import json

import msgspec

from dsci.report.summary import Summary


def render_json(summary: Summary) -> str:
    report = {
        "job": summary.record.job,
        "status": summary.record.status,
        "tests": summary.tests,
        "excused": summary.excused,
        "loss": summary.loss,
        "first_cause": summary.first_cause,
        "commands": {
            "repeat": summary.repeat,
            "repeat_failed": summary.repeat_failed,
            "repeat_in_order": summary.repeat_in_order,
        },
        "folder": str(summary.folder),
        **msgspec.to_builtins(summary.record, enc_hook=str),
        "failures": summary.failures,
        "since_green": summary.since_green,
        "fixed": summary.fixed,
        "skips": summary.skips,
        "flaky": [{"id": case.id, "message": case.flaky} for case in summary.flaky],
        "slowest": [{"id": case.id, "seconds": case.seconds} for case in summary.slowest],
        "history": summary.history,
    }
    # The same string to a parser, but not a command to GitHub's runner.
    return json.dumps(msgspec.to_builtins(report), indent=2).replace("##[", "#\\u0023[") + "\n"
