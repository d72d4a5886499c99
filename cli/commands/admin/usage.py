from typing import TYPE_CHECKING

from sealflow.cli.arguments import DONE, Arguments, Commands

if TYPE_CHECKING:
    from sealflow.service.replies.usage import UsageReport


def register(commands: Commands) -> None:
    parser = commands.add("usage", usage)
    parser.add_argument("--by", choices=("flow", "model", "day"), default="flow")
    parser.add_argument("--since", metavar="DAY", help="the first day, in UTC (default: that of this month)")
    parser.add_argument("--until", metavar="DAY", help="the last day")
    parser.add_argument("--json", action="store_true")


async def usage(arguments: Arguments) -> int:
    """Show the tokens and the cost of the tenant's model calls."""
    from sealflow.cli.connection import connect
    from sealflow.cli.output import print_json, print_table

    async with connect(arguments) as api:
        used: UsageReport = await api.call(
            "GET", "/api/workflows/usage", by=arguments.by, since=arguments.since, until=arguments.until
        )
    if arguments.json:
        print_json(used)
        return DONE
    rows: list[tuple[object, ...]] = [(arguments.by.upper(), "CALLS", "TOKENS", "USD")]
    for group in (*used["groups"], used):
        cost = "unknown" if group["cost"] is None else f"{group['cost']:.6f}"
        rows.append((group.get(arguments.by, "in all"), group["usage"]["calls"], group["usage"]["total_tokens"], cost))
    print_table(rows)
    return DONE
