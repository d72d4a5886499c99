"""The built-in providers, and how a flow's spelling finds one of those or a package's."""

from sealflow.activities.models import builders
from sealflow.activities.registry import BUILT_IN, INSTALLED
from sealflow.activities.registry.origins import Origin
from sealflow.activities.registry.providers import Provider

_OPENAI_EMBEDDER = "pydantic_ai.embeddings.openai:OpenAIEmbeddingModel"
_GOOGLE_EMBEDDER = "pydantic_ai.embeddings.google:GoogleEmbeddingModel"
_BUILT_IN = (
    Provider(
        "openai",
        aliases=("openai-chat",),
        build=builders.openai,
        url="https://api.openai.com/v1",
        url_variables=("OPENAI_BASE_URL",),
        default_path="/v1",
        key_variables=("OPENAI_API_KEY",),
        model_prefixes=("gpt-", "o1", "o3", "o4"),
        priced_as="openai",
        embedder=_OPENAI_EMBEDDER,
    ),
    Provider(
        "compatible",
        aliases=("openai-compatible", "vllm"),
        default_path="/v1",
        needs_key=False,
        self_hosted=True,
        embedder=_OPENAI_EMBEDDER,
    ),
    Provider(
        "ollama",
        build=builders.ollama,
        url="http://localhost:11434/v1",
        url_variables=("OLLAMA_BASE_URL", "OLLAMA_HOST"),
        default_path="/v1",
        key_variables=("OLLAMA_API_KEY",),
        needs_key=False,
        self_hosted=True,
        embedder=_OPENAI_EMBEDDER,
    ),
    Provider(
        "azure",
        aliases=("azure-openai",),
        build=builders.azure,
        url_variables=("AZURE_OPENAI_ENDPOINT",),
        key_variables=("AZURE_OPENAI_API_KEY",),
        key_header="api-key",
        option_variables={"api_version": ("OPENAI_API_VERSION",)},
        priced_as="azure",
        embedder=_OPENAI_EMBEDDER,
    ),
    Provider(
        "anthropic",
        build=builders.anthropic,
        url="https://api.anthropic.com",
        url_variables=("ANTHROPIC_BASE_URL",),
        key_variables=("ANTHROPIC_API_KEY",),
        key_header="x-api-key",
        model_prefixes=("claude-",),
        priced_as="anthropic",
    ),
    Provider(
        "gemini",
        aliases=("google", "google-gla", "googleai"),
        build=builders.gemini,
        url="https://generativelanguage.googleapis.com",
        url_variables=("GOOGLE_GEMINI_BASE_URL",),
        key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        key_header="x-goog-api-key",
        model_prefixes=("gemini-",),
        priced_as="google",
        embedder=_GOOGLE_EMBEDDER,
        embedding_batch=100,
        named_parameters=("top_k",),
        extra="google",
    ),
    Provider(
        "vertex",
        aliases=("google-vertex", "google-cloud", "vertexai", "vertex-ai"),
        build=builders.vertex,
        url_variables=("GOOGLE_VERTEX_BASE_URL",),
        key_variables=("GOOGLE_API_KEY",),
        needs_key=False,
        option_variables={
            "project": ("GOOGLE_CLOUD_PROJECT",),
            "region": ("GOOGLE_CLOUD_LOCATION",),
            "credentials_file": ("GOOGLE_APPLICATION_CREDENTIALS",),
        },
        priced_as="google",
        uses_machine_identity=True,
        embedder=_GOOGLE_EMBEDDER,
        embedding_batch=32,  # A request may have 20,000 tokens.
        named_parameters=("top_k",),
        extra="google",
    ),
    Provider(
        "bedrock",
        aliases=("aws-bedrock",),
        build=builders.bedrock,
        url_variables=("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL"),
        key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
        needs_key=False,
        option_variables={
            "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
            "access_key_id": ("AWS_ACCESS_KEY_ID",),
            "secret_access_key": ("AWS_SECRET_ACCESS_KEY",),
            "session_token": ("AWS_SESSION_TOKEN",),
        },
        priced_as="aws",
        uses_machine_identity=True,
        embedder="pydantic_ai.embeddings.bedrock:BedrockEmbeddingModel",
        other_parameters="bedrock_additional_model_requests_fields",
        takes_timeout=False,
        mid_reply_statuses=(424,),
        extra="bedrock",
    ),
    Provider("oci", aliases=("ocigenai",), needs_key=False),
)
for _provider in _BUILT_IN:
    BUILT_IN.add_provider(_provider, Origin(__name__, _provider.name))


def providers() -> dict[str, Provider]:
    """The providers by name. Only sealflow and packages declare them, so every registry has the same."""
    return {provider.name: provider for provider in INSTALLED.providers.values()}


def provider_named(name: str) -> str | None:
    found = INSTALLED.providers.get(name.strip().lower().replace("_", "-"))
    return found.name if found else None


def split_name(name: str) -> tuple[str | None, str]:
    """The provider and the model of `provider:model`. A model's own name may have a colon too, as `llama3:8b` has."""
    prefix, _, rest = name.partition(":")
    provider = provider_named(prefix) if rest else None
    return provider, rest if provider else name
