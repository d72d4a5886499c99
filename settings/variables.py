"""Parses environment variables into the values of the settings, and collects every problem with them."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any, NamedTuple

from sealflow.flows.limits import Limits, limit_variable
from sealflow.settings.kinds import WHOLE_SECONDS, Environment, Kind, Secret, whole_number
from sealflow.settings.model import ProcessSettings

PREFIX = "SEALFLOW_"
SECRET_PREFIX = "SEALFLOW_SECRET_"
SIGNING_VARIABLES = ("SIGNING_SECRET", "JWT_SECRET", "INTERNAL_SERVICE_SECRET")
_PREVIOUS_PREFIX = "PREVIOUS_SIGNING_SECRET"
_NOT_SETTINGS = (
    # What clients' scripts and the Compose files keep beside the settings.
    r"SEALFLOW_(URL|TOKEN|DATABASE_PASSWORD)"
    # What Kubernetes gives every pod, for each service whose name begins with `sealflow`.
    r"|SEALFLOW_(\w+_)?(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_\w+)?)"
)


class Variable(NamedTuple):
    name: str
    field: str
    kind: Kind
    meaning: str


class Parsed(NamedTuple):
    values: dict[str, Any]
    """The fields of the settings. A field whose variable is wrong keeps its default."""
    problems: list[str]
    warnings: list[str]


@cache
def setting_variables() -> tuple[Variable, ...]:
    return tuple(
        Variable(PREFIX + field.upper(), field, *annotation.__metadata__)
        for field, annotation in ProcessSettings.__annotations__.items()
        if hasattr(annotation, "__metadata__")
    )


@cache
def limit_variables() -> tuple[Variable, ...]:
    return tuple(
        Variable(
            limit_variable(field),
            field,
            WHOLE_SECONDS if field.endswith("_seconds") else whole_number(1),
            *annotation.__metadata__,
        )
        for field, annotation in Limits.__annotations__.items()
    )


def secret_variable(name: str) -> str:
    """Return the variable that may hold this secret of the default tenant."""
    return SECRET_PREFIX + re.sub(r"\W", "_", name).upper()


def parse_variables(variables: Mapping[str, object]) -> Parsed:
    """Parse the settings from environment variables. An empty variable counts as unset."""
    given = {name: str(value) for name, value in variables.items() if value}
    problems: list[str] = []

    def read(declared: tuple[Variable, ...]) -> dict[str, Any]:
        values = {}
        for name, field, kind, _ in declared:
            if name in given:
                try:
                    values[field] = kind.read(given[name])
                except ValueError as error:
                    problems.append(f"{name} {error}")
        return values

    values = read(setting_variables()) | {
        "limits": Limits(**read(limit_variables())),
        "signing_variables": Environment({name: given[name] for name in SIGNING_VARIABLES if name in given}),
        "previous_signing_secrets": tuple(Secret(given[name]) for name in given if name.startswith(_PREVIOUS_PREFIX)),
        "tenant_secrets": Environment({name: given[name] for name in given if name.startswith(SECRET_PREFIX)}),
        "env": Environment({name: given[name] for name in given if not _is_ours(name)}),
    }
    return Parsed(values, [*problems, *_missing_partners(values)], list(_unknown(given)))


def _is_ours(name: str) -> bool:
    return name.startswith((PREFIX, _PREVIOUS_PREFIX)) or name in SIGNING_VARIABLES


def _missing_partners(values: Mapping[str, Any]) -> Iterator[str]:
    if "oidc_issuer" in values and not values.get("oidc_audience"):
        yield "SEALFLOW_OIDC_ISSUER is set without SEALFLOW_OIDC_AUDIENCE: set both"
    if "temporal_address" in values and ("temporal_tls_cert" in values) != ("temporal_tls_key" in values):
        yield "set both SEALFLOW_TEMPORAL_TLS_CERT and SEALFLOW_TEMPORAL_TLS_KEY, or neither"


def _unknown(given: Mapping[str, str]) -> Iterator[str]:
    """Yield a warning for each unknown name. Such a name may be a newer release's, or the user's own."""
    known = [variable.name for variable in (*setting_variables(), *limit_variables())]
    # Names are compared without their shared prefix, which would make any two look alike.
    by_ending = {name.removeprefix(PREFIX): name for name in (*known, SIGNING_VARIABLES[0])}
    for name in sorted(name for name in given if name.upper().startswith(PREFIX)):
        if not (name in known or name.startswith(SECRET_PREFIX) or re.fullmatch(_NOT_SETTINGS, name)):
            close = get_close_matches(name.upper().removeprefix(PREFIX), by_ending, n=1, cutoff=0.65)
            hint = f": did you mean {by_ending[close[0]]}?" if close else ""
            yield f"{name} is not a setting of this release, and is ignored{hint}"
