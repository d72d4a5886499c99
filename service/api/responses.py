"""JSON responses. A handler's return annotation names their models, so mypy checks what it builds."""

from collections.abc import Mapping
from typing import Generic, TypeVar, cast

import msgspec
from starlette.responses import Response

from sealflow.flows.values import encode
from sealflow.service.replies.common import Error

JSON = "application/json"
ANY_MEDIA = "*/*"
T = TypeVar("T", covariant=True)


class _JsonResponse(Response, Generic[T]):
    def __init__(self, content: T, status: int = 200, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(encode(content), status, headers, JSON)


class Reply(_JsonResponse[T]):
    """A successful response with a JSON body of the model `T`."""

    @classmethod
    def encoded(cls, content: bytes) -> "Reply[T]":
        return cls(cast(T, msgspec.Raw(content)))


class Refused(_JsonResponse[T]):
    """An error response. Any route may return an `Error`, so a handler that only raises need not name it."""


def refuse(error: Error, status: int, headers: Mapping[str, str] | None = None) -> Refused[Error]:
    return Refused(error, status, headers)
