"""How long a large flow takes to parse, validate and compile."""

import gc
import json
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import yaml

from sealflow.cli.main import COLLECTOR_THRESHOLD
from sealflow.flows.documents import parse_json, parse_yaml
from sealflow.flows.limits import Limits
from sealflow.service.loading.reading import preflight

ROUNDS = 9


def large_flow(size: int) -> dict[str, Any]:
    """Stages of five nodes: a choice, its two branches, a merge and a reshaping, all with labels and templates."""
    nodes: list[dict[str, Any]] = [{"id": "last0", "type": "trigger", "data": {}}]
    edges: list[dict[str, Any]] = []
    for stage in range(1, size // 5 + 1):
        before = f"{{{{steps.last{stage - 1}.count}}}}"
        condition = {"left": before, "operator": "gt", "right": stage}
        for name, kind, data in [
            ("pick", "selector", {"branches": [{"name": "many", "conditions": [condition]}]}),
            ("many", "filter_data", {"items": "{{trigger.rows}}", "field": "n", "operator": "gt", "value": before}),
            ("few", "regex", {"input": before, "pattern": r"\d+", "mode": "match", "retryPolicy": {"maxRetries": 1}}),
            ("join", "merge", {}),
            ("last", "transform", {"operations": [{"op": "set", "target": "count", "value": "{{ input.count + 1 }}"}]}),
        ]:
            labelled = data | {"label": f"{name} of stage {stage}", "color": "#fff"}
            nodes.append({"id": f"{name}{stage}", "type": kind, "data": labelled, "position": {"x": stage, "y": 0}})
        edges.append({"source": f"last{stage - 1}", "target": f"pick{stage}"})
        for source, target, handle in [
            ("pick", "many", "many"),
            ("pick", "few", "else"),
            ("many", "join", "output"),
            ("few", "join", "output"),
            ("join", "last", "output"),
        ]:
            edges.append({"source": f"{source}{stage}", "target": f"{target}{stage}", "sourceHandle": handle})
    return {"nodes": nodes[:size], "edges": edges[:-1]}


def median_ms(work: Callable[[], object]) -> float:
    """In processor time, which other work on the machine disturbs less."""
    times = []
    for _ in range(ROUNDS):
        began = time.process_time()
        work()
        times.append((time.process_time() - began) * 1000)
    return statistics.median(times)


def main() -> None:
    gc.set_threshold(COLLECTOR_THRESHOLD)  # As the `sealflow` command does.
    limits = Limits()
    print(f"{'nodes':>7} {'validate and compile':>21} {'parse JSON':>11} {'parse YAML':>11}")
    for size in (100, 1000, 10_000):
        document = large_flow(size)
        flow, problems = preflight(document, "large", limits)
        assert flow and not problems, problems
        checking = median_ms(partial(preflight, document, "large", limits))
        from_json = median_ms(partial(parse_json, json.dumps(document), "the flow", limits))
        from_yaml = median_ms(partial(parse_yaml, yaml.dump(document, Dumper=yaml.CSafeDumper), "the flow", limits))
        print(f"{size:>7,} {checking:>18.1f} ms {from_json:>8.1f} ms {from_yaml:>8.1f} ms")


if __name__ == "__main__":
    main()
