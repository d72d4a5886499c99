from collections import defaultdict
from functools import partial
from typing import TYPE_CHECKING, Any

from sealflow.cli.arguments import DONE, FAILED, Arguments, Commands
from sealflow.flows.errors import SealflowError

if TYPE_CHECKING:
    from sealflow.service.client.api import Api
    from sealflow.service.operations.code_check.judging import Finding
    from sealflow.service.replies.code_check import CodeUsage, OpenRun

_PATH = "/api/admin/code-usage"
_Users = dict["Finding", list[dict[str, Any]]]
"""The saved flows and the runs that each finding applies to."""


def register(commands: Commands) -> None:
    parser = commands.add("check", check, app=True)
    about = "the --app that is deployed now; may be repeated (default: the server's code)"
    parser.add_argument("--deployed", action="append", metavar="PY", help=about)
    about = "check the nodes of this task queue; may be repeated (default: those that name none)"
    parser.add_argument("--queue", dest="queues", action="append", metavar="NAME", help=about)
    parser.add_argument("--json", action="store_true")


async def check(arguments: Arguments) -> int:
    """Name each open run and saved flow that the code of --app would break. Exits with 1 if there is one."""
    from sealflow.activities.registry import DEFAULT
    from sealflow.cli.apps import import_apps
    from sealflow.cli.connection import connect, with_deployed_code
    from sealflow.flows.model import MAIN_QUEUE
    from sealflow.flows.values import decode
    from sealflow.service.client.api import lines_in
    from sealflow.service.operations.code_check.judging import Judge

    users: _Users = defaultdict(list)
    every_tenant = arguments.tenant is None
    async with connect(with_deployed_code(arguments)) as api:
        # The new code is imported after this request, or an API that this process serves would report it as deployed.
        usage: CodeUsage = await api.call("GET", _PATH, allTenants=every_tenant)
        import_apps(arguments.app)
        DEFAULT.check()
        deployed = (
            _signatures_elsewhere(arguments.deployed) if arguments.deployed else {} if api.is_own else usage["tools"]
        )
        judge = Judge(DEFAULT, usage, deployed, arguments.queues or [MAIN_QUEUE])
        for saved, findings in judge.of_saved_flows():
            for finding in dict.fromkeys(findings):
                users[finding].append({"tenant": saved["tenant"], "savedFlow": saved["slug"]})
        if suspects := judge.suspects():
            async with api.open("POST", f"{_PATH}/runs", {"allTenants": every_tenant, "nodes": suspects}) as response:
                async for line in lines_in(response.content.iter_any()):
                    run: OpenRun = decode(line)
                    findings = [finding async for finding in judge.of_run(run, partial(_trace_of, api, run))]
                    for finding in dict.fromkeys(findings):
                        users[finding].append({"tenant": run["tenant"], "run": run["id"]})
    _report(users, usage, as_json=arguments.json)
    return FAILED if any(finding.cause.is_certain for finding in users) else DONE


async def _trace_of(api: "Api", run: "OpenRun") -> bytes:
    from sealflow.service.client.api import run_path

    async with api.open("GET", run_path(run["id"], "trace"), headers={"X-Tenant-Id": run["tenant"]}) as response:
        return await response.read()


def _signatures_elsewhere(apps: list[str]) -> dict[str, Any]:
    """Import the deployed code in another process, as its tools and modules have the same names as the new ones."""
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(_signatures, apps).result()
        except (SealflowError, BrokenExecutor) as error:
            raise SealflowError(f"--deployed: {error}") from None


def _signatures(apps: list[str]) -> dict[str, Any]:
    from sealflow.activities.registry import DEFAULT
    from sealflow.cli.apps import import_apps
    from sealflow.service.operations.code_check.signatures import signatures_of

    import_apps(apps)
    return signatures_of(DEFAULT)


def _report(users: _Users, usage: "CodeUsage", *, as_json: bool) -> None:
    from sealflow.cli.output import plain, print_json, say
    from sealflow.settings.config import DEFAULT_TENANT

    # What breaks comes last, where the reader of a long log looks first.
    ordered = sorted(users.items(), key=lambda pair: pair[0].cause.is_certain)
    if as_json:
        print_json(
            [
                {"flow": flow, "node": node, "cause": cause.text, "breaks": cause.is_certain, "usedBy": used_by}
                for (flow, node, cause), used_by in ordered
            ]
        )
    for (flow, node, cause), used_by in () if as_json else ordered:
        place = f"flow '{flow}', node '{node}': " if node else f"flow '{flow}': " if flow else ""
        print(plain(f"{'BREAKS' if cause.is_certain else 'not checked'}: {place}{cause.text}"))
        for user in used_by:
            name = f"run {user['run']}" if "run" in user else f"saved flow {user['savedFlow']}"
            print(plain(f"  {name}" + ("" if user["tenant"] == DEFAULT_TENANT else f" (tenant {user['tenant']})")))

    def count(kind: str) -> int:
        broken = (user for finding, used_by in ordered if finding.cause.is_certain for user in used_by)
        return len({(user["tenant"], user[kind]) for user in broken if kind in user})

    runs, flows = f"{count('run')} of {usage['openRuns']}", f"{count('savedFlow')} of {len(usage['savedFlows'])}"
    where = f"tenant {usage['tenant']}" if usage["tenant"] else "all tenants"
    say(f"the new code would break {runs} open runs and {flows} saved flows, in {where}")
