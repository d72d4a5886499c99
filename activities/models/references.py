"""How a flow names a model."""

from typing import Any, Literal

from pydantic import Field, field_validator

from sealflow.activities.models.oci.identities import OciSignIn
from sealflow.activities.models.providers import provider_named, providers
from sealflow.activities.net.certificates import Certificates
from sealflow.flows.catalog import Settings
from sealflow.flows.durations import Seconds
from sealflow.flows.request_retries import RetryPolicy

AUTO = "auto"
_REGION = r"^[a-z]+(?:(?:-[a-z]+)+-?[0-9]+)?$"
"""A region becomes part of a host name, where `s3-us-west-2` would lead to somebody's bucket."""


class OciModel(OciSignIn):
    """How requests to OCI Generative AI are signed, and where the model is."""

    compartment_id: str | None = Field(default=None, pattern=r"^[!-~]+$", description="By default, the credential's.")
    dedicated: bool = Field(default=False, description="The model's name is the id of a dedicated endpoint.")
    maker: str | None = Field(
        default=None, description="Such as `cohere`, where the model's name does not begin with it."
    )
    conversation_store_id: str | None = Field(default=None, pattern=r"^[!-~]+$")


class ModelRef(Settings):
    """A model, and how to reach it where that is not the operator's way."""

    model: str = Field(default=AUTO, description="`provider:name`, a name alone, a model configuration, or `auto`.")
    provider: str | None = None
    url: str | None = Field(
        default=None, description="It passes the outbound guard, and gets none of the operator's keys."
    )
    whole_url: bool = Field(default=False, description="The URL is the endpoint itself, and nothing is added to it.")
    api: Literal["chat_completions", "responses", "oci"] | None = Field(
        default=None, description="By default `responses` at OpenAI's own address, and otherwise `chat_completions`."
    )
    stream: bool = Field(default=True, description="False asks for each reply in one piece.")
    secret: str | None = Field(default=None, description="The name of the secret that holds the key.")
    api_key: str | None = None
    api_version: str | None = Field(default=None, description="For Azure OpenAI.")
    project: str | None = Field(default=None, pattern=r"^[\w:-][\w.:-]*$", description="For Vertex AI.")
    region: str | None = Field(default=None, pattern=_REGION, description="For Vertex AI and Bedrock.")
    oci: OciModel | None = None
    parameters: dict[str, Any] = Field(default={}, description="Such as `temperature`, `max_tokens` and `top_p`.")
    timeout_seconds: Seconds | None = Field(default=None, gt=0, description="How long the provider may stay silent.")
    certificates: Certificates | None = None
    retries: RetryPolicy | None = None

    @field_validator("provider")
    @classmethod
    def _known(cls, name: str | None) -> str | None:
        if name is not None and not provider_named(name):
            raise ValueError(f"there is no provider '{name}': use one of {', '.join(providers())}")
        return name and provider_named(name)
