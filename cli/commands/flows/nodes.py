from sealflow.cli.arguments import DONE, Arguments, Commands


def register(commands: Commands) -> None:
    parser = commands.add("nodes", nodes, app=True, tenant=False)
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="with each type's settings, as JSON Schema")
    forms.add_argument("--markdown", action="store_true", help="as a reference page, with each type's settings")


def nodes(arguments: Arguments) -> int:
    """List the node types."""
    from sealflow.activities.registry import DEFAULT
    from sealflow.cli.apps import import_apps
    from sealflow.cli.output import print_json, print_table
    from sealflow.flows.openagentic.manual import node_reference

    import_apps(arguments.app)
    if arguments.json:
        print_json([kind.describe() for kind in DEFAULT.drawable_types()])
    elif arguments.markdown:
        print(node_reference(DEFAULT.drawable_types()), end="")
    else:
        print_table([(kind.name, kind.group, kind.description) for kind in DEFAULT.drawable_types()])
    return DONE
