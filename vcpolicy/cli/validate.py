from dataclasses import asdict

import click

from vcpolicy.cli.common import echo_json, format_option
from vcpolicy.cli.main import UNUSABLE


@click.command()
@click.argument("paths", metavar="POLICY...", nargs=-1, required=True)
@format_option("sarif", "github")
@click.option("--strict", is_flag=True, help="Exit 1 on warnings too.")
@click.option("--skip-others", is_flag=True, help="Pass over named files that hold no policy, as is done in folders.")
@click.pass_context
def command(
    context: click.Context, paths: tuple[str, ...], output_format: str, strict: bool, skip_others: bool
) -> None:
    """Check policies, and show every problem at its line and column.

    Each POLICY is a file, a folder to search, or - for standard input. A policy may be bare, or inside a
    ConfigMap, Helm values, or an Argo CD or Flux resource.
    """
    from vcpolicy.policy import formats
    from vcpolicy.policy.validate import validate

    result = validate(paths, skip_others=skip_others)
    errors, warnings = result.count("error"), result.count("warning")
    if output_format == "json":
        echo_json({"findings": [asdict(finding) for finding in result.findings], "policies": result.policies})
    elif output_format == "sarif":
        echo_json(formats.sarif(result.findings))
    else:
        for finding in result.findings:
            click.echo(formats.github_annotation(finding) if output_format == "github" else finding)
        checked = "1 policy" if result.policies == 1 else f"{result.policies} policies"
        click.echo(f"{checked} checked: {errors} error{'s' * (errors != 1)}, {warnings} warning{'s' * (warnings != 1)}")
    context.exit(UNUSABLE if result.unreadable else 1 if errors or (strict and warnings) else 0)
