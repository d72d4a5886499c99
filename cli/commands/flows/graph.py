from sealflow.cli.arguments import DONE, Arguments, Commands
from sealflow.cli.commands.flows.run import add_flow_arguments


def register(commands: Commands) -> None:
    add_flow_arguments(commands.add("graph", graph, app=True, tenant=False))


def graph(arguments: Arguments) -> int:
    """Print a flow as a Mermaid flowchart."""
    from sealflow.cli.apps import import_apps
    from sealflow.flows.inspection.mermaid import to_mermaid
    from sealflow.service.loading.reading import load_flow

    import_apps(arguments.app)
    print(to_mermaid(load_flow(arguments.flow, arguments.components)), end="")
    return DONE
