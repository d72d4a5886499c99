"""A flow may use the cloud identity of the machine that sealflow runs on only if the operator allows it."""

from sealflow.activities.models.errors import not_configured
from sealflow.activities.models.providers import provider_named, split_name
from sealflow.settings.config import Config


def require_machine_identity(config: Config, provider: str) -> None:
    default, _ = split_name(config.model)
    if provider not in (default, *map(provider_named, config.allow_identity)):
        fix = f"give the model a key of its own, or add {provider} to SEALFLOW_ALLOW_IDENTITY"
        raise not_configured(f"a flow may not use this machine's {provider} credentials: {fix}")
