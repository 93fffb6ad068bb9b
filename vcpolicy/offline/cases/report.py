"""Test results as text, JSON and JUnit XML."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any
from xml.etree import ElementTree

from vcpolicy.engine.vocabulary import counted
from vcpolicy.errors import printable
from vcpolicy.offline.cases.run import Result, Status
from vcpolicy.offline.text import SHOWN

_WORDS: dict[Status, str] = {"passed": "PASS", "failed": "FAIL", "error": "ERROR"}


def _details(result: Result) -> list[str]:
    lines = [str(finding) for finding in result.findings[:SHOWN]]
    if len(result.findings) > SHOWN:
        lines.append(f"... and {len(result.findings) - SHOWN} more")
    return [printable(line) for line in (*lines, *(f"notice: {note}" for note in result.notes))]


def result_text(result: Result) -> str:
    title = printable(f"{_WORDS[result.status]} {result.file}: {result.name}")
    return "\n  ".join([title, *_details(result)])


def summary(results: Sequence[Result]) -> str:
    counts = Counter(result.status for result in results)
    parts = [f"{counts['passed']} passed", f"{counts['failed']} failed"]
    parts += [counted(counts["error"], "error")] if counts["error"] else []
    return ", ".join(parts)


def to_json(results: Sequence[Result]) -> dict[str, Any]:
    counts = Counter(result.status for result in results)
    return {"cases": [asdict(result) for result in results], "summary": {word: counts[word] for word in _WORDS}}


def _totals(results: Sequence[Result]) -> dict[str, str]:
    counts = Counter(result.status for result in results)
    totals = {"tests": len(results), "failures": counts["failed"], "errors": counts["error"]}
    return {name: str(count) for name, count in totals.items()} | {"time": f"{sum(r.seconds for r in results):.3f}"}


def junit(results: Sequence[Result]) -> bytes:
    root = ElementTree.Element("testsuites", _totals(results), name="vcpolicy")
    for path, members in groupby(results, key=lambda result: result.file):
        cases, file = list(members), printable(path)
        suite = ElementTree.SubElement(root, "testsuite", _totals(cases), name=file)
        for result in cases:
            place = {"classname": file, "file": file, "line": str(result.line), "time": f"{result.seconds:.3f}"}
            case = ElementTree.SubElement(suite, "testcase", place, name=printable(result.name))
            if result.findings:
                tag = "failure" if result.status == "failed" else "error"
                problem = ElementTree.SubElement(case, tag, message=printable(result.findings[0].message))
                problem.text = "\n".join(_details(result))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))
