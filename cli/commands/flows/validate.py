from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from sealflow.cli.arguments import BAD_USAGE, DONE, Arguments, Commands, server_url
from sealflow.cli.commands.flows.run import add_flow_arguments
from sealflow.flows.errors import Problem

if TYPE_CHECKING:
    from sealflow.flows.model import Flow
    from sealflow.service.replies.flows import Readiness


def register(commands: Commands) -> None:
    add_flow_arguments(commands.add("validate", validate, app=True))


async def validate(arguments: Arguments) -> int:
    """Report every problem in a flow, each with its node and a fix, and what it names that is not set up here."""
    from sealflow.activities.registry import DEFAULT
    from sealflow.cli.apps import import_apps
    from sealflow.cli.output import plain, say
    from sealflow.service.loading.reading import find_document, preflight
    from sealflow.settings.config import Config

    import_apps(arguments.app)
    limits = Config.load().limits
    document = find_document(arguments.flow, arguments.components, limits, DEFAULT)
    flow, problems = preflight(document, Path(arguments.flow).stem, limits, DEFAULT)
    errors = [problem.fails_preflight or not problem.warning for problem in problems]
    for problem, is_error in zip(problems, errors, strict=True):
        say(f"{'error' if is_error else 'warning'}: {problem}")
    if flow is None:
        return BAD_USAGE
    readiness = await _readiness(arguments, document, flow)
    for issue in readiness["issues"]:
        say(f"not set up: {Problem(issue['code'], issue['message'], issue['fix'], issue.get('nodeId'))}")
    if any(errors):
        return BAD_USAGE
    verdict = "is valid" if readiness["ready"] else "is valid, but cannot start here until that is set up"
    print(plain(f"{arguments.flow} {verdict}: {sum(1 for _ in flow.graph.all_nodes())} nodes, digest {flow.digest}"))
    return DONE


async def _readiness(arguments: Arguments, document: Any, flow: "Flow") -> "Readiness":
    """Ask the API what the flow lacks. The store is opened only if the flow names something of its tenant's."""
    from sealflow.activities.registry import DEFAULT
    from sealflow.service.loading.missing_extras import missing_extras
    from sealflow.service.loading.requirements import needs_of
    from sealflow.service.loading.subflows import called_by
    from sealflow.settings.config import Config

    lacks_extra = missing_extras(flow, DEFAULT, Config.load())
    asks_dataset = any(node.type == "data_query" for node in flow.graph.all_nodes())
    if not (
        isinstance(document, dict)
        and (flow.secrets or needs_of(flow, DEFAULT) or called_by(flow, DEFAULT) or asks_dataset or lacks_extra)
    ):
        return {"ready": True, "issues": []}
    from sealflow.cli.connection import connect, with_deployed_code, without_creating_data_dir

    if server_url(arguments) is not None:
        arguments = with_deployed_code(arguments)
    with without_creating_data_dir(arguments) as reading:
        async with connect(reading) as api:
            return cast("Readiness", await api.call("POST", "/api/workflows/readiness", {"definition": document}))
