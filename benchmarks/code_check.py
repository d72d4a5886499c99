"""How long `sealflow check` takes with many open runs, when nothing breaks and when every run does.

python -m benchmarks.code_check [RUNS]
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

import uvloop

from tests.support.flows import call, chain, node
from tests.support.http import SERVICE_KEY
from tests.support.processes import Server, sealflow
from tests.support.runs import eventually

FLOWS = 10
AT_ONCE = 32
PARAMETERS = {"deployed": "claim: str", "compatible": "claim: str, note: str = ''", "breaking": "claim: str, note: str"}


async def main(count):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for version, parameters in PARAMETERS.items():
            (folder / f"{version}.py").write_text(f"from sealflow import tool\n@tool\ndef pay({parameters}): ...\n")
        async with Server(folder / "data", folder / "deployed.py") as server:
            api, pay = server.api, call("pay", "pay", {"claim": "{{trigger.claim}}"})
            flows = [await api.save(chain(node("ask", "approval", message=f"{n}?"), pay)) for n in range(FLOWS)]

            async def start(first):
                for number in range(first, count, AT_ONCE):
                    await api.start(flows[number % FLOWS], {"claim": str(number)})

            async def all_are_parked():
                return not any(
                    [
                        (await api.ok("GET", f"/api/workflows/executions?status={status}&limit=1"))["total"]
                        for status in ("pending", "running")
                    ]
                )

            await asyncio.gather(*map(start, range(AT_ONCE)))
            await eventually(all_are_parked, seconds=count)
            afar = {"SEALFLOW_URL": api.url, "SEALFLOW_TOKEN": SERVICE_KEY}
            for version in ("compatible", "breaking"):
                began = time.monotonic()
                done = await sealflow(folder / "none", "check", "--app", folder / f"{version}.py", **afar)
                print(f"{version}: {time.monotonic() - began:.1f} s; {done.stderr.decode().strip()}")


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000))
