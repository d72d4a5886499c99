"""A cloud knows the machine that sealflow runs on. A flow acts as that machine only if the operator allows it."""

from sealflow.activities.models.errors import not_configured
from sealflow.activities.models.providers import DEFAULT_SETTING, provider_named, split_name
from sealflow.settings.config import Config

_ALLOW_SETTING = "SEALFLOW_ALLOW_IDENTITY"


def require_machine_identity(config: Config, provider: str) -> None:
    default, _ = split_name(config.env.get(DEFAULT_SETTING, "").strip())
    if provider not in (default, *map(provider_named, config.listed(_ALLOW_SETTING))):
        fix = f"give the model a key of its own, or add {provider} to {_ALLOW_SETTING}"
        raise not_configured(f"a flow may not use this machine's {provider} credentials: {fix}")
