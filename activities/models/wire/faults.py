"""Sorts what the providers' libraries raise into our reasons."""

import re
import ssl
import sys
from collections.abc import Callable, Iterator
from types import ModuleType

from pydantic_ai import exceptions as faults

from sealflow.activities.errors import describe
from sealflow.activities.models.endpoints import Endpoint
from sealflow.activities.models.errors import ModelError, WindowFull
from sealflow.flows.errors import SealflowError
from sealflow.flows.scheduler.codes import Reason

_SIGN_IN_FAULTS: dict[str, Callable[[ModuleType], tuple[type, ...]]] = {
    "google.auth.exceptions": lambda module: (module.RefreshError, module.DefaultCredentialsError),
    "botocore.exceptions": lambda module: (module.NoCredentialsError, module.PartialCredentialsError),
}
"""By module. These libraries are optional, and one that has raised an error is loaded."""
_TOO_LONG = re.compile(r"exceeds? the (available )?context (size|length|window)|maximum context length", re.IGNORECASE)
"""Servers such as llama.cpp, vLLM and Ollama say so in words, without OpenAI's code."""


def as_our_error(endpoint: Endpoint, error: Exception) -> SealflowError:
    # The libraries wrap what is raised beneath them, such as the guard's refusal.
    ours = (cause for cause in _causes(error) if isinstance(cause, SealflowError))
    return next(ours, None) or _classify(endpoint, error)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _classify(endpoint: Endpoint, error: Exception) -> ModelError:
    status: int | None = getattr(error, "status_code", None)
    reason: Reason
    if isinstance(error, faults.ContentFilterError) or getattr(error, "provider_error_code", "") == "content_filter":
        reason, summary = Reason.MODEL_REFUSED, "refused to answer"
    elif isinstance(error, faults.ModelAuthenticationError) or status in (401, 403) or _is_refused_sign_in(error):
        variables = () if endpoint.guarded else endpoint.declaration.key_variables
        reason, summary = (
            Reason.MODEL_BAD_KEY,
            f"did not accept the key; check {' or '.join((*variables, 'its secret'))}",
        )
    elif isinstance(error, faults.ModelQuotaExceededError):
        reason, summary = Reason.MODEL_NO_QUOTA, "has no quota left"
    elif isinstance(error, faults.ModelRateLimitError) or status == 429:
        reason, summary = Reason.MODEL_RATE_LIMITED, "is rate limited"
    elif status in endpoint.declaration.mid_reply_statuses:
        reason, summary, status = Reason.MODEL_UNAVAILABLE, "failed in its reply", None
    elif _is_transient(error, status):
        reason, summary = Reason.MODEL_UNAVAILABLE, "is unavailable"
    else:
        reason, summary = Reason.MODEL_REJECTED, "rejected the request"
    said = str(getattr(error, "body", None) or describe([*_causes(error)][-1]))
    message = f"{endpoint} {summary}{f' (HTTP {status})' if status else ''}: {said.strip()}"
    is_too_long = isinstance(error, faults.ModelContextWindowExceededError) or (
        reason == Reason.MODEL_REJECTED and _TOO_LONG.search(said)
    )
    kind = WindowFull if is_too_long else ModelError
    return kind(reason, message, status=status, retryAfter=getattr(error, "retry_after", None))


def _is_refused_sign_in(error: Exception) -> bool:
    """Whether Google's or Amazon's library failed to get credentials, which pydantic-ai does not classify."""
    kinds = tuple(types(sys.modules[name]) for name, types in _SIGN_IN_FAULTS.items() if name in sys.modules)
    return any(isinstance(cause, kinds) and not getattr(cause, "retryable", False) for cause in _causes(error))


def _is_transient(error: Exception, status: int | None) -> bool:
    if status:
        return status in (408, 409) or (status >= 500 and status != 501)
    if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in _causes(error)):
        return False
    return not isinstance(error, faults.ModelRequestRejectedError | faults.UserError | TypeError | ValueError)
