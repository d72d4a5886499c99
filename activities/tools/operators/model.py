"""How an operator is declared."""

from collections import Counter
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from sealflow.activities.connections.kinds import HeaderName, Strict
from sealflow.flows.durations import Milliseconds
from sealflow.flows.templates.rendering import references

KEY = "idempotencyKey"
"""The argument that holds the idempotency key. Left out, it is the key of the call."""
_REPLY_PARTS = ("body", "text", "status", "headers", "input")


def _valid_schema(schema: dict[str, Any]) -> dict[str, Any]:
    import jsonschema_rs

    try:
        jsonschema_rs.validator_for(schema, offline=True)
    except ValueError as error:
        raise ValueError(f"it is not a JSON Schema: {str(error).splitlines()[0]}") from None
    return schema


Schema = Annotated[dict[str, Any], AfterValidator(_valid_schema)]
Status = Annotated[str, Field(pattern=r"^[2-5](\d\d|xx)$")]


def object_schema(**members: Any) -> dict[str, Any]:
    """The schema of an object that has at least these members."""
    return {"type": "object", "properties": members, "required": list(members)}


class Request(Strict):
    """`{{argument}}` places an argument. A member whose argument was not given is left out."""

    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"] = "GET"
    path: str = Field("", pattern=r"^(/[^?#\s]*)?$", description="Under the connection's `baseUrl`.")
    query: dict[str, Any] = {}
    separators: dict[str, str] = Field({}, description="Query parameters whose lists are joined, and not repeated.")
    headers: dict[HeaderName, str] = {}
    body: Any = None
    encoding: Literal["json", "form", "multipart"] = "json"

    @cached_property
    def placed(self) -> set[str]:
        """The arguments that its templates name."""
        return {found.path[0] for found in references([self.path, self.query, self.headers, self.body])}

    def is_in_url(self, argument: str) -> bool:
        if argument not in self.placed:
            return self.rest_goes_to == "query"
        return any(found.path[0] == argument for found in references([self.path, self.query]))

    @property
    def rest_goes_to(self) -> Literal["query", "body"] | None:
        """Where the arguments go that no template names."""
        if self.body is not None:
            return None
        return "query" if self.method in ("GET", "HEAD", "DELETE") else "body"


class Method(Strict):
    name: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    description: str = ""
    input_schema: Schema = {"type": "object"}
    output_schema: Schema = {}
    request: Request
    responses: dict[Status, Any] = Field(
        {}, description="The output for a status, such as `404` or `2xx`. Otherwise a success gives its body."
    )
    read_only: bool | None = Field(None, description="By default, true for GET and HEAD.")
    idempotent: bool = Field(False, description="Sending it twice does no more than sending it once.")
    confirm: Literal["always", "agents", "never"] = Field("always", description="When a write needs sign-off.")
    timeout_ms: Milliseconds = Field(30_000, gt=0, le=600_000, description="For each request.")
    retries: int = Field(2, ge=0, le=5, description="After a passing fault, where repeating is safe.")

    @model_validator(mode="after")
    def _mappings_fit(self) -> Self:
        if self.input_schema.get("type") != "object":
            raise ValueError('`inputSchema` must have "type": "object"')
        declared, placed = self.arguments.keys() - {KEY}, self.request.placed - {KEY}
        if self.arguments and (unknown := placed - declared):
            raise ValueError(f"`request` names '{min(unknown)}', which is not in `inputSchema`")
        if self.request.rest_goes_to is None and (unused := declared - placed):
            raise ValueError(f"the argument '{min(unused)}' would never be sent: place it in `request`")
        for found in references(self.responses):
            if found.path[0] not in _REPLY_PARTS:
                raise ValueError(f"`responses` reads '{found.text}', and can read only {', '.join(_REPLY_PARTS)}")
        return self

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.input_schema.get("properties", {}))

    @property
    def reads_only(self) -> bool:
        return self.request.method in ("GET", "HEAD") if self.read_only is None else self.read_only

    def needs_sign_off(self, *, by_agent: bool = False) -> bool:
        return not self.reads_only and (self.confirm == "always" or (self.confirm == "agents" and by_agent))

    @property
    def keyed(self) -> bool:
        return KEY in self.arguments or KEY in self.request.placed

    @property
    def repeatable(self) -> bool:
        return self.reads_only or self.keyed or self.idempotent


class Operator(Strict):
    description: str = ""
    connection: str = Field(min_length=1, description="The name of an `http` connection.")
    plugin_id: str | None = Field(None, description="Tells a viewer how to draw its results. By default, its name.")
    methods: tuple[Method, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        name, count = Counter(method.name for method in self.methods).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{count} methods are called '{name}'")
        return self
