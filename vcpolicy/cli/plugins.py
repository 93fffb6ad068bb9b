from __future__ import annotations

from typing import TYPE_CHECKING

import click

from vcpolicy.cli.common import echo_json, format_option

if TYPE_CHECKING:
    from vcpolicy.policy.catalog import Listing


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@format_option()
@click.pass_context
def command(context: click.Context, names: tuple[str, ...], output_format: str) -> None:
    """List the installed plugins and solvers, or show the arguments of those named."""
    from vcpolicy.documents.schema import suggestion
    from vcpolicy.policy.catalog import installed_names, listing

    known = installed_names()
    for name in names:
        if name not in known:
            raise click.UsageError(f'no plugin or solver "{name}" is installed; {suggestion(name, known)}')
    listings = [listing(name) for name in names or known]
    groups = {
        title: [each for each in listings if each.kind == kind]
        for title, kind in (("plugins", "plugin"), ("solvers", "solver"), ("broken", None))
    }
    if output_format == "json":
        echo_json(groups)
        return
    page = context.make_formatter()
    if names:
        for each in listings:
            _describe(page, each)
    else:
        built_in = set(installed_names(built_in_only=True))
        for title, group in groups.items():
            if group:
                with page.section(title.capitalize()):
                    page.write_dl([(each.name, _line(each, each.name in built_in)) for each in group])
    click.echo(page.getvalue(), nl=False)


def _line(listing: Listing, built_in: bool) -> str:
    return listing.error or (listing.summary if built_in else f"{listing.summary} (from {listing.package})")


def _describe(page: click.HelpFormatter, listing: Listing) -> None:
    with page.section(f"{listing.name} ({listing.kind or 'broken'}, from {listing.package})"):
        page.write_text(listing.error or listing.summary)
        if listing.arguments:
            page.write_paragraph()
            rows = [
                (each.name, f"{each.description} [{': '.join(filter(None, (each.type, each.default)))}]".strip())
                for each in listing.arguments
            ]
            page.write_dl(rows, col_max=40)
