"""The service that Restate calls for a chain."""

import restate

work = restate.Service("work")


async def increment(n: int) -> int:
    return n + 1


@work.handler()
async def run(context: restate.Context, nodes: int) -> int:
    n = 0
    for _ in range(nodes):
        n = await context.run_typed("increment", increment, n=n)
    return n


app = restate.app([work])
