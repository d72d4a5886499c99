"""The standard component types, by family, each with the fields that it requires."""

_HTTP = ("url", "http_method")
_MTLS = ("url", "key_file", "cert_file", "ca_file")
_SELF_HOSTED = ("model_id", "url")
_OCI_PROFILE = ("service_endpoint", "auth_profile", "auth_file_location")

Family = dict[str, tuple[str, ...]]

FLOWS: Family = {"Flow": ("start_node", "nodes", "control_flow_connections")}
CONTROL_EDGES: Family = {"ControlFlowEdge": ("from_node", "to_node")}
DATA_EDGES: Family = {"DataFlowEdge": ("source_node", "source_output", "destination_node", "destination_input")}
NODES: Family = {
    "StartNode": (),
    "EndNode": (),
    "BranchingNode": ("mapping",),
    "ToolNode": ("tool",),
    "LlmNode": ("llm_config", "prompt_template"),
    "AgentNode": ("agent",),
    "FlowNode": ("subflow",),
    "MapNode": ("subflow",),
    "ParallelMapNode": ("subflow",),
    "ParallelFlowNode": (),
    "CatchExceptionNode": ("subflow",),
    "ApiNode": _HTTP,
    "InputMessageNode": (),
    "OutputMessageNode": ("message",),
}
AGENTS: Family = {
    "Agent": ("llm_config", "system_prompt"),
    "SpecializedAgent": ("agent", "agent_specialization_parameters"),
    "ManagerWorkers": ("group_manager", "workers"),
    "Swarm": ("first_agent", "relationships"),
    "A2AAgent": ("agent_url", "connection_config"),
    "OciAgent": ("agent_endpoint_id", "client_config"),
}
TOOLS: Family = {
    "ServerTool": (),
    "ClientTool": (),
    "RemoteTool": _HTTP,
    "BuiltinTool": ("tool_type",),
    "MCPTool": ("client_transport",),
}
TOOLBOXES: Family = {"MCPToolBox": ("client_transport",)}
TRANSPORTS: Family = {
    "StdioTransport": ("command",),
    "SSETransport": ("url",),
    "StreamableHTTPTransport": ("url",),
    "SSEmTLSTransport": _MTLS,
    "StreamableHTTPmTLSTransport": _MTLS,
}
LLM_CONFIGS: Family = {
    "LlmConfig": ("model_id",),
    "OpenAiCompatibleConfig": _SELF_HOSTED,
    "VllmConfig": _SELF_HOSTED,
    "OllamaConfig": _SELF_HOSTED,
    "OpenAiConfig": ("model_id",),
    "OciGenAiConfig": ("model_id", "compartment_id", "client_config"),
    "GeminiConfig": ("model_id", "auth"),
    "DbmsVectorChainLlmConfig": (),
}
OCI_CLIENTS: Family = {
    "OciClientConfigWithApiKey": _OCI_PROFILE,
    "OciClientConfigWithSecurityToken": _OCI_PROFILE,
    "OciClientConfigWithInstancePrincipal": ("service_endpoint",),
    "OciClientConfigWithResourcePrincipal": ("service_endpoint",),
}
TRANSFORMS: Family = {"MessageSummarizationTransform": ("llm",), "ConversationSummarizationTransform": ("llm",)}
DATABASE_CONNECTIONS: Family = {
    "TlsOracleDatabaseConnectionConfig": (),
    "MTlsOracleDatabaseConnectionConfig": (),
    "TlsPostgresDatabaseConnectionConfig": (),
}
_OTHERS: Family = {
    "AgentSpecializationParameters": (),
    "A2AConnectionConfig": (),
    "MCPToolSpec": (),
    "OAuthConfig": ("client", "redirect_uri"),
    "OAuthClientConfig": (),
    "GeminiAIStudioAuthConfig": (),
    "GeminiVertexAIAuthConfig": (),
    "InMemoryCollectionDatastore": ("datastore_schema",),
    "OracleDatabaseDatastore": ("datastore_schema", "connection_config"),
    "PostgresDatabaseDatastore": ("datastore_schema", "connection_config"),
}
STANDARD = (
    FLOWS | CONTROL_EDGES | DATA_EDGES | NODES | AGENTS | TOOLS | TOOLBOXES | TRANSPORTS | LLM_CONFIGS
    | OCI_CLIENTS | TRANSFORMS | DATABASE_CONNECTIONS | _OTHERS
)  # fmt: skip

SEPARATED = {f"credential_{field}": field for field in ("headers", "query_params", "env")}
"""Our own fields, which receive the credentials that are found in `headers`, `query_params` and `env`."""
SENSITIVE = frozenset((
    "api_key", "credentials", "sensitive_headers", "key_file", "cert_file", "ca_file", "auth_file_location",
    "client_secret", "client_id", "client_id_metadata_url",
    "user", "password", "dsn", "wallet_location", "wallet_password", "sslkey", *SEPARATED,
))  # fmt: skip
"""Fields that hold a secret, on whichever component has them."""
