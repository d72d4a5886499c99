from sealflow.cli.arguments import Arguments, Commands


def register(commands: Commands) -> None:
    parser = commands.add("runs overdue", overdue)
    parser.add_argument("--older-than", metavar="DURATION", help="also list all that have waited this long, such as 3d")
    parser.add_argument("--limit", type=int, default=1000, help="default: 1000")
    parser.add_argument("--offset", type=int, help="how many to skip")
    parser.add_argument("--json", action="store_true")


async def overdue(arguments: Arguments) -> int:
    """List everyone's overdue approvals and requests for input, longest overdue first."""
    from sealflow.cli.listing import print_listing

    columns = {
        "RUN": "executionId",
        "FLOW": "workflowName",
        "NODE": "nodeId",
        "KIND": "kind",
        "DUE": "dueAt",
        "LEVEL": "escalationLevel",
        "USERS": "waitingForUsers",
        "GROUPS": "waitingForGroups",
    }
    query = {"olderThan": arguments.older_than, "limit": arguments.limit, "offset": arguments.offset}
    return await print_listing(arguments, "/api/workflows/requests/overdue", "requests", columns, **query)
