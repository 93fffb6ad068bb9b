"""CSV files as spreadsheets save them, and the values that people type into their cells."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import datetime
from functools import cache
from itertools import islice
from typing import Any, TypeVar

from vcpolicy.cluster.decoding import seconds_of
from vcpolicy.cluster.durations import parse_duration
from vcpolicy.cluster.quantity import is_bytes, parse_quantity, scale_of
from vcpolicy.documents import decoded, read_bytes
from vcpolicy.errors import Finding, InputError, printable
from vcpolicy.offline.simulate.workload import MAX_JOBS, MAX_SECONDS
from vcpolicy.offline.snapshot import MAX_FINDINGS

T = TypeVar("T")

MAX_BYTES = 512 << 20
_TITLE_ROWS = 20
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.])\d{3}")
_CLOCK = re.compile(r"(?:(\d{1,6})-)?(\d{1,9}):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_DAYS = re.compile(r"(\d{1,6}(?:\.\d+)?)d(.*)")
_AROUND_UNITS = re.compile(r" ?([a-z]+) ?")
_BYTES = re.compile(r"(.*?)\s*([kmgtp])(i?)b?", re.IGNORECASE)


def column_name(title: str) -> str:
    return "_".join(title.casefold().split())


class Sheet:
    """The rows below the first one that has a column named in `marks`."""

    def __init__(self, path: str, marks: Collection[str]) -> None:
        self.file, data = "<stdin>" if path == "-" else path, read_bytes(path, MAX_BYTES)
        if len(data) > MAX_BYTES:
            raise InputError.at(self.file, f"the file is larger than the limit of {MAX_BYTES >> 20} MiB")
        text = decoded(data, self.file)
        if max(text.count("\n"), text.count("\r")) > MAX_JOBS + 1:
            raise InputError.at(self.file, f"the file has more than the limit of {MAX_JOBS:,} rows")
        for self._separator in ",;\t|":
            self._reader = csv.reader(io.StringIO(text, newline=""), delimiter=self._separator, skipinitialspace=True)
            for cells in islice(self._records(), _TITLE_ROWS):
                self.columns, self.line = list(map(column_name, cells)), self._reader.line_num
                if len(cells) > 1 and not set(marks).isdisjoint(self.columns):
                    return
        wanted = " or ".join(f'"{mark}"' for mark in marks)
        raise InputError.at(
            self.file,
            f"it is read as CSV, and no header row has a column {wanted}" if text.strip() else "the file is empty",
        )

    def _records(self) -> Iterator[list[str]]:
        try:
            yield from self._reader
        except csv.Error as error:
            raise InputError.at(self.file, f"this is not CSV: {error}", self._reader.line_num) from None

    def refuse(self, message: str) -> InputError:
        return InputError.at(self.file, message, self.line)

    def rows(
        self, readers: Mapping[str, Callable[[str], Any]], required: Collection[str], make: Callable[..., T]
    ) -> list[T]:
        """`make` of each row's line and its values by column, without empty ones. Raises InputError."""
        columns = self.columns
        if missing := [name for name in required if name not in columns]:
            raise self.refuse(f'the column "{missing[0]}" is missing')
        if twice := [name for name in readers if columns.count(name) > 1]:
            raise self.refuse(f'there are two columns for "{twice[0]}"')
        used = [(at, name, cache(readers[name])) for at, name in enumerate(columns) if name in readers]
        width = max(at for at, name in enumerate(columns) if name) + 1
        made, findings, line = list[T](), list[Finding](), self.line + 1
        for cells in self._records():
            values, place = {}, ""
            try:
                if any(map(str.strip, cells[width:])):
                    raise ValueError(f"the row has {len(cells)} cells, and the header only {width}")
                for at, name, read in used:
                    if at < len(cells) and (text := cells[at].strip()):
                        place = name
                        values[name] = read(text)
                place = ""
                if values:
                    for name in required:
                        if name not in values:
                            raise ValueError(f"{name} is empty")
                    made.append(make(line, values))
            except (ValueError, OverflowError) as error:
                message = printable(f"{place}: {error}" if place else str(error))
                findings.append(Finding(self.file, line, 0, "error", message))
                if len(findings) == MAX_FINDINGS:
                    findings.append(Finding("", 0, 0, "error", f"stopped after {MAX_FINDINGS} errors"))
                    break
            line = self._reader.line_num + 1
        if findings:
            raise InputError(*findings)
        return made

    def _decimal(self, text: str) -> str:
        """With a point for a decimal comma. What could also be a thousands separator is refused."""
        grouped = _GROUPED.fullmatch(text)
        if grouped and (grouped[1] == "," or self._separator == ";"):
            raise ValueError(f'"{text}" could be read in two ways; write it without a thousands separator')
        return text.replace(",", ".")

    def number(self, text: str) -> float:
        if not _NUMBER.fullmatch(plain := self._decimal(text)):
            raise ValueError(f'"{text[:50]}" is not a number')
        return float(plain)

    def whole(self, text: str, least: int = 0, most: int = 2**31 - 1) -> int:
        value = self.number(text)
        if not (least <= value <= most and value.is_integer()):
            raise ValueError(f'"{text[:50]}" is not a whole number from {least} to {most}')
        return int(value)

    def seconds(self, text: str) -> float:
        return seconds_in(self._decimal(text))

    def moment(self, text: str) -> float | datetime:
        """Seconds from the start, or a date."""
        try:
            return self.seconds(text)
        except ValueError:
            if not re.match(r"\d+[-/.]\d+[-/.]\d", text):
                raise
        try:
            return datetime.fromisoformat(text.replace("/", "-").removesuffix(" UTC"))
        except ValueError:
            raise ValueError(f'write the date "{text[:50]}" with the year first, as 2026-03-01 09:00:00') from None

    def amount(self, resource: str, text: str) -> int:
        return amount_in(resource, self._decimal(text))


def seconds_in(text: str) -> float:
    """Of a number, a duration such as 1d12h, or 1:30:00."""
    try:
        if _NUMBER.fullmatch(text):
            seconds = float(text)
        elif clock := _CLOCK.fullmatch(text):
            seconds = sum(
                float(part or 0) * size for part, size in zip(clock.groups(), (86400, 3600, 60, 1), strict=True)
            )
        elif days := _DAYS.fullmatch(closed_up := _AROUND_UNITS.sub(r"\1", text.lower())):
            seconds = float(days[1]) * 86400 + parse_duration(days[2] or "0")
        else:
            seconds = parse_duration(closed_up)
    except ValueError:
        raise ValueError(f'"{text[:50]}" is not a time; write seconds, or such as 1h30m, 2d or 1:30:00') from None
    if not 0 <= seconds <= MAX_SECONDS:
        raise ValueError(f'"{text[:50]}" is {"negative" if seconds < 0 else "more than 100 years"}')
    return seconds


def amount_in(resource: str, text: str) -> int:
    """Of a Kubernetes quantity. Memory may also be written as 16 GB or 16GiB."""
    if is_bytes(resource) and (sized := _BYTES.fullmatch(text)):
        unit = sized[2].upper() + sized[3].lower()
        text = sized[1] + ("k" if unit == "K" else unit)
    amount = parse_quantity(text, scale_of(resource))
    if is_bytes(resource) and 0 < amount < 1 << 20 and text[-1].isdigit():
        raise ValueError(f'"{text}" would be bytes; give a unit, such as {text}Gi')
    return amount


def clock_of(moment: float | datetime) -> float:
    return seconds_of(moment) if isinstance(moment, datetime) else moment
