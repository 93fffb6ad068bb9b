"""Rewrites the schemas, and the reference in docs/policy.md, from the models: `python schemas/generate.py`."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from vcpolicy.cli.schema import case_schema
from vcpolicy.policy.catalog import Argument, arguments_of, installed_names, listing
from vcpolicy.policy.model import ACTIONS, SWITCH_DEFAULTS, SWITCHES, Metrics
from vcpolicy.policy.registry import VOLCANO_PLUGINS
from vcpolicy.policy.schema import policy_schema

REPO = Path(__file__).resolve().parent.parent
PAGE = REPO / "docs" / "policy.md"
MARKER = "<!-- The rest is generated from the models by `python schemas/generate.py`. -->"


def generated_files() -> dict[Path, str]:
    names = [name for name in installed_names(built_in_only=True) if not listing(name).error]
    prose = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    return {
        REPO / "schemas" / "policy.schema.json": json.dumps(policy_schema(names), indent=2) + "\n",
        REPO / "schemas" / "case.schema.json": json.dumps(case_schema(), indent=2) + "\n",
        PAGE: prose + "\n\n".join([MARKER, *reference(names)]) + "\n",
    }


def reference(names: list[str]) -> Iterator[str]:
    yield "## Actions"
    yield table(["Action", "What it does"], [(f"`{name}`", summary) for name, (_, summary) in ACTIONS.items()])
    yield "An entry of `configurations` gives an action its arguments."
    takers: dict[Argument, list[str]] = {}
    for action, (model, _) in ACTIONS.items():
        for argument in arguments_of(model):
            takers.setdefault(argument, []).append(action)
    yield table(["Actions", *HEADINGS], [(", ".join(actions), *cells(each)) for each, actions in takers.items()])
    yield "## Switches"
    yield "A switch stands beside a plugin's `name`. Every plugin accepts every switch. The spellings are Volcano's."
    rows = [(f"`{name}`", "on" if SWITCH_DEFAULTS[name] else "off", meaning) for name, meaning in SWITCHES.items()]
    yield table(["Switch", "Default", "Meaning"], rows)
    for kind in ("plugin", "solver"):
        yield f"## {kind.capitalize()}s"
        if kind == "plugin" and (missing := sorted(VOLCANO_PLUGINS - set(names))):
            yield f"Not supported yet, and so an error: {', '.join(f'`{name}`' for name in missing)}."
        for each in filter(lambda each: each.kind == kind, map(listing, names)):
            yield from (f"### {each.name}", each.summary)
            if each.arguments:
                yield table(HEADINGS, map(cells, each.arguments))
    yield "## Metrics"
    yield "The keys of `metrics`, which names the source of measured node usage for plugins that read it."
    yield table(HEADINGS, map(cells, arguments_of(Metrics)))


HEADINGS = ("Key", "Type", "Default", "Meaning")


def cells(argument: Argument) -> tuple[str, ...]:
    default = argument.default if argument.default in ("", "required") else f"`{argument.default}`"
    return f"`{argument.name}`", argument.type, default, argument.description


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(
        f"| {' | '.join(' '.join(cell.split()).replace('|', '&#124;') for cell in line)} |" for line in lines
    )


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, encoding="utf-8")
