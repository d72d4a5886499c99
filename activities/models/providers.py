"""The providers, and the variables by which an operator sets each up."""

from typing import NamedTuple


class Provider(NamedTuple):
    key_variables: tuple[str, ...] = ()
    url_variables: tuple[str, ...] = ()
    url: str | None = None
    needs_key: bool = True
    key_header: str = "authorization"
    option_variables: dict[str, tuple[str, ...]] = {}
    priced_as: str | None = None
    """Its id in the price list."""
    model_prefixes: tuple[str, ...] = ()
    """How the names of its own models begin."""
    extra: str | None = None
    """The extra that installs its library."""


PROVIDERS = {
    "openai": Provider(
        ("OPENAI_API_KEY",),
        ("OPENAI_BASE_URL",),
        "https://api.openai.com/v1",
        priced_as="openai",
        model_prefixes=("gpt-", "o1", "o3", "o4"),
    ),
    "compatible": Provider(needs_key=False),
    "ollama": Provider(
        ("OLLAMA_API_KEY",), ("OLLAMA_BASE_URL", "OLLAMA_HOST"), "http://localhost:11434/v1", needs_key=False
    ),
    "azure": Provider(
        ("AZURE_OPENAI_API_KEY",),
        ("AZURE_OPENAI_ENDPOINT",),
        key_header="api-key",
        option_variables={"api_version": ("OPENAI_API_VERSION",)},
        priced_as="azure",
    ),
    "anthropic": Provider(
        ("ANTHROPIC_API_KEY",),
        ("ANTHROPIC_BASE_URL",),
        "https://api.anthropic.com",
        key_header="x-api-key",
        priced_as="anthropic",
        model_prefixes=("claude-",),
    ),
    "gemini": Provider(
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        ("GOOGLE_GEMINI_BASE_URL",),
        "https://generativelanguage.googleapis.com",
        key_header="x-goog-api-key",
        priced_as="google",
        model_prefixes=("gemini-",),
        extra="google",
    ),
    "vertex": Provider(
        ("GOOGLE_API_KEY",),
        ("GOOGLE_VERTEX_BASE_URL",),
        needs_key=False,
        option_variables={
            "project": ("GOOGLE_CLOUD_PROJECT",),
            "region": ("GOOGLE_CLOUD_LOCATION",),
            "credentials_file": ("GOOGLE_APPLICATION_CREDENTIALS",),
        },
        priced_as="google",
        extra="google",
    ),
    "bedrock": Provider(
        ("AWS_BEARER_TOKEN_BEDROCK",),
        ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL"),
        needs_key=False,
        option_variables={
            "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
            "access_key_id": ("AWS_ACCESS_KEY_ID",),
            "secret_access_key": ("AWS_SECRET_ACCESS_KEY",),
            "session_token": ("AWS_SESSION_TOKEN",),
        },
        priced_as="aws",
        extra="bedrock",
    ),
    "oci": Provider(needs_key=False),
}
SELF_HOSTED = ("ollama", "compatible")
CLOUDS = ("vertex", "bedrock")
"""They sign requests with the machine's identity, so only the operator can say where those go."""
_OTHER_NAMES = {
    "openai-chat": "openai",
    "openai-compatible": "compatible",
    "vllm": "compatible",
    "azure-openai": "azure",
    "google": "gemini",
    "google-gla": "gemini",
    "googleai": "gemini",
    "google-vertex": "vertex",
    "google-cloud": "vertex",
    "vertexai": "vertex",
    "vertex-ai": "vertex",
    "aws-bedrock": "bedrock",
    "ocigenai": "oci",
}


def provider_named(name: str) -> str | None:
    spelt = name.strip().lower().replace("_", "-")
    return spelt if spelt in PROVIDERS else _OTHER_NAMES.get(spelt)


def split_name(name: str) -> tuple[str | None, str]:
    """The provider and the model of `provider:model`. A model's own name may have a colon too, as `llama3:8b` has."""
    prefix, _, rest = name.partition(":")
    provider = provider_named(prefix) if rest else None
    return provider, rest if provider else name
