"""Reading the settings of a sealflow that is running."""

from sealflow.settings.kinds import Secret
from sealflow.settings.variables import limit_variables, setting_variables


def _text(value):
    if isinstance(value, tuple):
        return ",".join(map(_text, value))
    return value.value if isinstance(value, Secret) else "" if value is None else str(value)


def variables_of(config):
    """The environment in which another process has the same settings, given the same data folder."""
    own = {each.name: _text(getattr(config, each.field)) for each in setting_variables() if each.field != "data_dir"}
    limits = {each.name: _text(getattr(config.limits, each.field)) for each in limit_variables()}
    previous = {f"PREVIOUS_SIGNING_SECRET_{n}": each.value for n, each in enumerate(config.previous_signing_secrets)}
    return {**config.env, **config.signing_variables, **config.tenant_secrets, **own, **limits, **previous}
