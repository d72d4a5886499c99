"""The parts of sealflow that are installed on request, and how to tell that one is missing."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec

_MODULES = {
    "bedrock": ("boto3",),
    "embeddings": ("fastembed",),
    "google": ("google.genai",),
    "knowledge": ("numpy", "py_rust_stemmers", "pypdfium2", "docx", "sqlglot"),
    "langgraph": ("langgraph", "langchain_core", "ormsgpack"),
    "mcp": ("mcp",),
    "models": ("pydantic_ai", "openai", "anthropic"),
    "scripts": ("pydantic_monty",),
}
"""The modules of each extra that a flow can need."""
_found: set[str] = set()


def install_command(*extras: str) -> str:
    """The command that adds extras to an installed sealflow. It needs no checkout, as pip keeps what is installed."""
    return f"pip install 'sealflow[{','.join(extras)}]'"


def is_installed(extra: str) -> bool:
    """Whether an extra's libraries can be found. An extra that is not sealflow's own counts as installed."""
    # Only success is remembered, so an extra that is installed beside a running server is noticed.
    if extra not in _found:
        with suppress(ModuleNotFoundError):  # The package above a module is missing.
            if all(map(find_spec, _MODULES.get(extra, ()))):
                _found.add(extra)
    return extra in _found


def missing_extra(error: BaseException) -> str | None:
    """Say which extra to install, if this error is the failed import of one of its libraries."""
    if not isinstance(error, ModuleNotFoundError):
        return None
    extra = next((extra for extra, modules in _MODULES.items() if error.name in modules), None)
    return f"this needs {error.name}: {install_command(extra)}" if extra else None


@contextmanager
def naming_missing_extra() -> Iterator[None]:
    """Give the failed import of an extra's library the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if advice := missing_extra(error):
            raise ModuleNotFoundError(advice, name=error.name) from None
        raise
