from sealflow.cli.arguments import DONE, Arguments, Commands


def register(commands: Commands) -> None:
    parser = commands.add("jobs list", list_jobs)
    parser.add_argument("--limit", type=int, default=20)
    parser.add_argument("--json", action="store_true")

    for name, action in (("show", show), ("stop", stop), ("runs", list_items)):
        parser = commands.add(f"jobs {name}", action)
        parser.add_argument("job_id", metavar="JOB_ID")
    parser.add_argument("--outcome", choices=("pending", "done", "skipped", "failed"))
    parser.add_argument("--json", action="store_true")


async def list_jobs(arguments: Arguments) -> int:
    """List bulk jobs, newest first."""
    from sealflow.cli.listing import print_listing
    from sealflow.service.client.bulk import JOBS

    fields = ("action", "status", "total", "done", "skipped", "failed")
    columns = {"JOB": "id", "CREATED": "created_at", "BY": "created_by"} | {field.upper(): field for field in fields}
    return await print_listing(arguments, JOBS, "jobs", columns, limit=arguments.limit)


async def show(arguments: Arguments) -> int:
    """Print a bulk job as JSON."""
    from sealflow.cli.connection import connect
    from sealflow.cli.output import print_json
    from sealflow.service.client.api import job_path

    async with connect(arguments) as api:
        print_json((await api.call("GET", job_path(arguments.job_id)))["job"])
    return DONE


async def list_items(arguments: Arguments) -> int:
    """List what a bulk job has done to each of its runs."""
    from sealflow.cli.connection import connect
    from sealflow.cli.listing import print_rows
    from sealflow.cli.output import print_json
    from sealflow.service.client.bulk import items_of

    async with connect(arguments) as api:
        items = [item async for item in items_of(api.call, arguments.job_id, arguments.outcome)]
    if arguments.json:
        print_json(items)
    else:
        print_rows(
            items, {"RUN": "execution_id", "OUTCOME": "outcome", "NEW RUN": "new_execution_id", "WHY": "message"}
        )
    return DONE


async def stop(arguments: Arguments) -> int:
    """Stop a bulk job. What it has done stays done."""
    from sealflow.cli.bulk_jobs import summary_of
    from sealflow.cli.connection import connect
    from sealflow.cli.output import say
    from sealflow.service.client.api import job_path

    async with connect(arguments) as api:
        say(summary_of((await api.call("POST", job_path(arguments.job_id, "stop")))["job"]))
    return DONE
