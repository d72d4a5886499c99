"""Reading and changing the settings of a sealflow that is running."""

from contextlib import contextmanager

from msgspec.structs import asdict, force_setattr

from sealflow.settings.config import Config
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


def change_settings(config, **variables):
    """In place, as every part of a sealflow holds the one object. An empty value unsets a variable."""
    _assign(config, asdict(Config.load(config.data_dir, variables_of(config) | variables)))


@contextmanager
def changed_settings(config, **variables):
    before = asdict(config)
    change_settings(config, **variables)
    try:
        yield
    finally:
        _assign(config, before)


def _assign(config, fields):
    for field, value in fields.items():
        force_setattr(config, field, value)
