"""Checks the fields that a flow names against its tenant's datasets."""

from sealflow.activities.knowledge.datasets import Dataset, datasets
from sealflow.activities.services import Services
from sealflow.flows.errors import InvalidFlow
from sealflow.flows.model import Flow


async def check_queries(services: Services, tenant: str, flow: Flow) -> None:
    """Refuse a flow that names a field which its dataset lacks, before any of its nodes runs."""
    if "data queries" not in flow.prepared:
        model = services.registry.node_types["data_query"].settings
        nodes = (one for one in flow.graph.all_nodes() if one.type == "data_query" and not one.bypass)
        flow.prepared["data queries"] = [(one.id, model.model_validate(one.settings)) for one in nodes]
    for node_id, settings in flow.prepared["data queries"]:
        if settings.collection.strip() and (collection := await datasets(services, tenant).find(settings.collection)):
            names = [*(settings.output_fields or ()), *(settings.filters if isinstance(settings.filters, dict) else ())]
            if problems := Dataset.model_validate(collection.settings).unknown_fields(names, "it", node_id):
                raise InvalidFlow(*problems)
