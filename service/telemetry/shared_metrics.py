"""The metrics of all the processes that share one port, each under the label `process`."""

from collections.abc import Iterable
from pathlib import Path

from prometheus_client.core import Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector


class SharedMetrics(Collector):
    """Each process keeps its latest figures in a file of `folder`. A replacement takes the same place, from zero."""

    def __init__(self, folder: Path, place: int) -> None:
        self._folder, self._place = folder, place

    def publish(self, text: bytes) -> None:
        (draft := self._folder / f"{self._place}.draft").write_bytes(text)
        draft.replace(draft.with_suffix(".prom"))

    def collect(self) -> Iterable[Metric]:
        merged: dict[str, Metric] = {}
        for path in sorted(self._folder.glob("*.prom")):
            for family in text_string_to_metric_families(path.read_text()):
                samples = [one._replace(labels=one.labels | {"process": path.stem}) for one in family.samples]
                empty = Metric(family.name, family.documentation, family.type)
                merged.setdefault(family.name, empty).samples.extend(samples)
        return merged.values()
