"""`vlmdock list` and `vlmdock images`."""

import json
import os

import click

from vlmdock.images.definitions import BASE, ImageNames
from vlmtools.catalogue import CATALOGUE, FAMILIES
from vlmtools.core.settings import json_option
from vlmtools.core.summary import align

IMAGES = (BASE, *FAMILIES)


@click.command("list")
@json_option
def list_datasets(as_json: bool) -> None:
    """List the dataset names, and say how look-alikes differ."""
    names = ImageNames.from_environment(os.environ)
    rows = [
        {"name": each.name, "family": each.family, "image": names.of(each.family), "about": each.about}
        for each in CATALOGUE.values()
    ]
    table = [("name", "family", "about"), *((row["name"], row["family"], row["about"]) for row in rows)]
    click.echo(json.dumps(rows, indent=2) if as_json else "\n".join(align(table)))


@click.group(invoke_without_command=True)
@click.pass_context
def images(context: click.Context) -> None:
    """Show whether each image is current, stale or missing, or build them."""
    if context.invoked_subcommand is None:
        _show_images(IMAGES, build=False)


@images.command()
@click.argument("families", metavar="[FAMILY]...", nargs=-1, type=click.Choice(IMAGES))
def build(families: tuple[str, ...]) -> None:
    """Build the images that are missing or stale: all, or those named."""
    _show_images(families or IMAGES, build=True)


def _show_images(families: tuple[str, ...], *, build: bool) -> None:
    from vlmdock.docker_engine import connect, engine_errors
    from vlmdock.images.builder import ImageBuilder

    with engine_errors():
        builder = ImageBuilder(connect(), os.environ)
        for family in families if build else ():
            builder.ensure(family)
        click.echo("\n".join(align([(builder.names.of(family), builder.state(family)) for family in families])))
