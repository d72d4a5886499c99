"""Carries a provider's error through the journal whole, as an agent's fallbacks and retries look into it."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic_ai.durable_exec._model_error_codec import decode_model_error, encode_model_error
from pydantic_ai.exceptions import ModelAPIError

from sealflow.activities.errors import NodeError
from sealflow.activities.functions.failures import StepFailed


@contextmanager
def recording_model_errors() -> Iterator[None]:
    try:
        yield
    except ModelAPIError as error:
        if not (encoded := encode_model_error(error)):
            raise
        # A response's headers may hold cookies, and what a retry needs of them is in `retry_after`.
        encoded["state"] = encoded["state"] and encoded["state"] | {"headers": None}
        raise NodeError(str(error), modelError=encoded) from error


@contextmanager
def restoring_model_errors() -> Iterator[None]:
    try:
        yield
    except StepFailed as failure:
        if error := decode_model_error(failure.details.get("modelError", {})):
            raise error from None
        raise
