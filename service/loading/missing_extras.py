"""Finds the extras that a flow needs and that are not installed, so that its run is refused before any effect."""

from collections.abc import Iterator

from sealflow.activities.functions.definitions import NODE_TYPE, find_function, functions_named_by
from sealflow.activities.functions.models import ask_model
from sealflow.activities.models.providers import provider_named, providers, split_name
from sealflow.activities.registry import Registry
from sealflow.flows.errors import Problem
from sealflow.flows.model import MAIN_QUEUE, Flow, Node
from sealflow.service.loading.requirements import tools_of
from sealflow.settings.config import Config
from sealflow.settings.extras import install_command, is_installed

_ASK_MODEL: object = ask_model
_BY_GROUP = {"Agents": "models", "Knowledge": "knowledge", "Models": "models"}
_BY_TYPE = {
    "agentspec_agent": "models",
    "agentspec_llm": "models",
    "conversation_memory": None,
    "document_loader": None,  # Only some formats need a library, and the file is not known yet.
    "file_upload": None,
    "save_file": None,
    "user_context": None,
}
"""The node types that differ from their group."""
_EMBEDDERS = ("embedding", "file_retrieval", "knowledge_ingest")
"""These use the default embedding model if they name none. A search uses that of its knowledge base."""


def _extras_of(node: Node, registry: Registry, config: Config) -> Iterator[str | None]:
    settings, kind = node.settings, registry.node_types.get(node.type)
    if node.type == NODE_TYPE:
        function = find_function(settings["function"], registry)
        if function and any(named is _ASK_MODEL for named in functions_named_by(function.function, set())):
            yield "models"
    elif node.type == "code" and settings.get("language") == "python":
        yield "scripts"
    elif kind and not settings.get("patternsOnly"):
        yield _BY_TYPE.get(node.type, _BY_GROUP.get(kind.group))
    if (node.type == "mcp_tool" and settings.get("toolServer")) or any(
        tool.source == "mcp" for tool in tools_of(node, registry)
    ):
        yield "mcp"
    if kind and kind.group in _BY_GROUP:
        model = str(settings.get("model") or settings.get("embeddingModel") or "")
        if not model and node.type in _EMBEDDERS and settings.get("strategy") != "fulltext":
            model = config.embedding_model
        if model.partition(":")[0] == "local":
            yield "embeddings"
        elif provider := split_name(model)[0] or provider_named(node.type):
            yield providers()[provider].extra or "models"


def missing_extras(flow: Flow, registry: Registry, config: Config) -> list[Problem]:
    """Return a problem for each extra that this process would need for a node, and does not have."""
    if config.queues and MAIN_QUEUE not in config.queues:
        return []  # Other processes run the nodes, with libraries of their own.
    if "extras" not in flow.prepared:
        nodes = [node for node in flow.graph.all_nodes() if not (node.bypass or node.policy.queue)]
        flow.prepared["extras"] = {
            extra: node.id for node in reversed(nodes) for extra in _extras_of(node, registry, config) if extra
        }
    missing = {extra: node for extra, node in sorted(flow.prepared["extras"].items()) if not is_installed(extra)}
    return [
        Problem("MISSING_EXTRA", f"it needs the extra '{extra}'", install_command(*missing), node)
        for extra, node in missing.items()
    ]
