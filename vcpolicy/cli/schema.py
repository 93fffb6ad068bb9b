from typing import Any

import click

from vcpolicy.cli.common import echo_json, format_option


@click.command()
@click.argument("kind", type=click.Choice(["policy", "case"]), default="policy")
@format_option()
def command(kind: str, output_format: str) -> None:
    """Print the JSON Schema of a policy, with every installed plugin's arguments, or of a test case.

    The schema is JSON in both formats.
    """
    from vcpolicy.policy.catalog import installed_names, listing
    from vcpolicy.policy.schema import policy_schema

    if kind == "case":
        echo_json(case_schema())
        return
    listings = [listing(name) for name in installed_names()]
    for broken in filter(lambda each: each.error, listings):
        click.echo(f"warning: left out of the schema: {broken.error}", err=True)
    echo_json(policy_schema(each.name for each in listings if not each.error))


def case_schema() -> dict[str, Any]:
    from vcpolicy.offline.cases.model import Case
    from vcpolicy.policy.schema import DIALECT

    return {"$schema": DIALECT, **Case.model_json_schema()}
