"""`goldgate schema`."""

import json

import click


@click.command("schema")
@click.argument("of", type=click.Choice(["cases", "settings"]))
def command(of: str) -> None:
    """Print the JSON Schema of a cases file or of goldgate.toml, for an editor."""
    from goldgate.suite.editor_schemas import cases_schema, settings_schema

    click.echo(json.dumps(cases_schema() if of == "cases" else settings_schema(), indent=2))
