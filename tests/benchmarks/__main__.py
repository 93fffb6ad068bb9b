"""Every figure of docs/benchmarks.md: python -m tests.benchmarks [PART...] [--yardstick FOLDER] [--volcano PROGRAM]

Each part is a module here, and has more options when run by itself. Run nothing else meanwhile.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from tests.live.plane import REPO, install

PAGE = REPO / "docs" / "benchmarks.md"
TITLES = {
    "live": "Live, from start to last bind",
    "cycle": "One cycle",
    "commands": "Whole commands",
    "plugins": "Each plugin, added to gang and predicates",
    "rules": "Rules",
    "topology": "Topology",
    "devices": "Devices and volumes",
    "solvers": "CP-SAT",
    "simulation": "Simulation",
    "simulation_openb": "GPUs allocated on the openb traces",
    "live_churn": "Memory over time",
    "filters": "Agreement with kube-scheduler",
    "differential": "Agreement with Volcano",
}


def arguments_of(part, yardstick, volcano):
    """With None for each that was not given."""
    data = yardstick and yardstick.parent / "data"
    if part == "filters":
        return [install() / "kube-scheduler"]
    return {
        "live": [yardstick, *(["--volcano", volcano] if volcano else [])],
        "simulation": [],
        "simulation_openb": [data and data / "openb"],
        "live_churn": [],
        "differential": [volcano, data and data / "crds"],
    }.get(part, [yardstick])


def absolute(path):
    return Path(path).resolve()


def heading(part):
    return f"| **{TITLES[part]}** (`{part}`) | | | | |\n"


def with_rows(page, part, rows):
    """The page with the rows under the part's heading replaced."""
    before, found, after = page.partition(heading(part))
    if not found:
        raise SystemExit(f"{PAGE} lacks the row {heading(part)}")
    return before + found + "".join(rows) + re.sub(r"\A(\| (?!\*\*).*\n)*", "", after)


def rows_of(part, arguments):
    """Printed as they come. None if the part found a wrong result or failed."""
    command, rows = [sys.executable, "-m", f"tests.benchmarks.{part}", *map(str, arguments)], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=REPO) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            rows += [line] * line.startswith("| ")
    return None if process.returncode else rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(TITLES))
    parser.add_argument("--yardstick", type=absolute, help="the folder of scenarios, referee and test bed")
    parser.add_argument(
        "--volcano", type=absolute, help="the vc-scheduler program; kube-scheduler is installed for you"
    )
    parser.add_argument("--write", action="store_true", help=f"put the rows into {PAGE.relative_to(REPO)}")
    options, failed = parser.parse_args(), []
    if unknown := set(options.parts) - TITLES.keys():
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    print("| Work | Nodes | Result | Beside | Target |\n|---|---|---|---|---|")
    for part in options.parts or TITLES:
        arguments = arguments_of(part, options.yardstick, options.volcano)
        print(heading(part), end="", flush=True)
        if None in arguments:
            print(f"left out: it needs --{'volcano' if options.yardstick else 'yardstick'}", file=sys.stderr)
        elif (rows := rows_of(part, arguments)) is None:
            failed.append(part)
        elif options.write:
            PAGE.write_text(with_rows(PAGE.read_text(), part, rows))
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
