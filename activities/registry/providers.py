"""How a model provider is declared. The built-in ones and those of packages are declared alike."""

import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Protocol

from sealflow.flows.errors import RegistrationError

if TYPE_CHECKING:
    from httpx2 import AsyncClient
    from pydantic_ai.models import Model


class ModelEndpoint(Protocol):
    """Where one model's requests go, and with which key."""

    @property
    def model(self) -> str: ...
    @property
    def url(self) -> str | None: ...
    @property
    def key(self) -> str | None: ...
    @property
    def timeout_seconds(self) -> float: ...
    @property
    def api(self) -> str: ...
    @property
    def options(self) -> tuple[tuple[str, str], ...]: ...
    @property
    def guarded(self) -> bool:
        """A flow or a tenant chose the URL."""


@dataclass(frozen=True)
class Provider:
    """A service whose models a flow names as `name:model`."""

    name: str
    _: KW_ONLY
    aliases: tuple[str, ...] = ()
    build: "Callable[[ModelEndpoint, AsyncClient], Model] | None" = None
    """Makes a Pydantic AI model that sends by this client and does not retry. Without it, OpenAI's protocol is used."""
    url: str | None = None
    url_variables: tuple[str, ...] = ()
    default_path: str = ""
    """Added to an address that has no path."""
    key_variables: tuple[str, ...] = ()
    needs_key: bool = True
    key_header: str = "authorization"
    """The only header that carries a key to a URL which a flow names."""
    option_variables: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    model_prefixes: tuple[str, ...] = ()
    """The prefixes of the provider's own model names."""
    priced_as: str | None = None
    """The provider's id in the price list."""
    self_hosted: bool = False
    """Calls cost nothing, and the default address is a local one, which a flow may not choose by itself."""
    uses_machine_identity: bool = False
    """Requests are signed as the machine, so only the operator can say where they go."""
    embedder: str | None = None
    """Pydantic AI's class for its embedding models, as `module:Class`."""
    embedding_batch: int = 512
    """The most texts in one request."""
    named_parameters: tuple[str, ...] = ()
    """Beside the common ones, the parameters that its model takes as settings of their own."""
    other_parameters: str = "extra_body"
    """The setting that takes all other parameters."""
    takes_timeout: bool = True
    """False if the time-out is set when the client is built."""
    mid_reply_statuses: tuple[int, ...] = ()
    """The provider's HTTP statuses for a model that fails while it replies."""
    extra: str | None = None
    """The extra of sealflow that installs its library."""

    def __post_init__(self) -> None:
        for option in ("aliases", "url_variables", "key_variables", "model_prefixes", "named_parameters"):
            if not isinstance(getattr(self, option), tuple):
                raise RegistrationError(f"the `{option}` of the provider '{self.name}' must be a tuple")
        for name in (self.name, *self.aliases):
            if not re.fullmatch(r"[a-z][a-z0-9-]*", name) or name == "local":
                fix = "use small letters, digits and hyphens, other than 'local'"
                raise RegistrationError(f"'{name}' cannot be the name of a provider. Fix: {fix}")
