from sealflow.cli.arguments import DONE, Arguments, Commands


def register(commands: Commands) -> None:
    commands.add("schema", schema, app=True, tenant=False)


def schema(arguments: Arguments) -> int:
    """Print the JSON Schema of the native flow format, for editors."""
    from sealflow.activities.registry import DEFAULT
    from sealflow.cli.apps import import_apps
    from sealflow.cli.output import print_json
    from sealflow.flows.openagentic.schema import flow_schema

    import_apps(arguments.app)
    print_json(flow_schema(DEFAULT.drawable_types()))
    return DONE
