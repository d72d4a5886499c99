"""What a node type needs beside its context: models, HTTP, tools and files. The built-in types use the same."""

from sealflow.activities.model_messages import Prompt, Said
from sealflow.activities.models.references import ModelRef
from sealflow.activities.models.turns import ask_model
from sealflow.activities.net.http import Request, send
from sealflow.activities.node_api.files import files_named, read_file, store_file
from sealflow.activities.node_api.results import Answer, Incoming, Nested, NodeFailure, ScopeResult, User
from sealflow.activities.tools.calling import ToolCallFailed, ToolRef, bind_tools, call_tool
from sealflow.flows.catalog import Body, Execution
from sealflow.flows.scheduler.events.people import NeedsInput
from sealflow.store.files.contents import File

__all__ = ['Answer', 'Body', 'Execution', 'File', 'Incoming', 'ModelRef', 'NeedsInput', 'Nested', 'NodeFailure', 'Prompt', 'Request', 'Said', 'ScopeResult', 'ToolCallFailed', 'ToolRef', 'User', 'ask_model', 'bind_tools', 'call_tool', 'files_named', 'read_file', 'send', 'store_file']
