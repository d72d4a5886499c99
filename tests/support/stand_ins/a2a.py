"""A remote agent on the official A2A SDK, which says back in capitals what it is told."""

import asyncio
from contextlib import asynccontextmanager

import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard
from starlette.applications import Starlette

from sealflow.service.api.listening import listen


class Shouter(AgentExecutor):
    async def execute(self, context, queue):
        text = context.get_user_input()
        if text == "briefly":
            await queue.enqueue_event(new_text_message("BRIEFLY"))
            return
        if not (task := context.current_task):
            await queue.enqueue_event(task := new_task_from_user_message(context.message))
        updates = TaskUpdater(queue, task.id, task.context_id)
        if text == "ask":
            await updates.requires_input(new_text_message("Shout what?"))
        elif text == "fail":
            await updates.failed(new_text_message("Lost my voice"))
        else:
            await updates.add_artifact([new_text_part(text.upper())])
            await updates.complete()

    async def cancel(self, context, queue):
        raise NotImplementedError


@asynccontextmanager
async def shouter(speaks_0_3=True):
    handler = DefaultRequestHandler(Shouter(), InMemoryTaskStore(), AgentCard(name="shouter"))
    application = Starlette(routes=create_jsonrpc_routes(handler, "/", enable_v0_3_compat=speaks_0_3))
    server, socket = uvicorn.Server(uvicorn.Config(application, log_config=None)), listen("127.0.0.1", 0)
    serving = asyncio.create_task(server._serve([socket]))
    try:
        yield f"http://127.0.0.1:{socket.getsockname()[1]}/"
    finally:
        server.should_exit = True
        await serving
