"""Which tests run on what."""

from tests.support.shared import ROOT

_ON_THE_DRIVER = ("activities", "flows", "replay")
"""The folders whose subject does not depend on Temporal."""


def runs_on_temporal(item):
    """Whether the `app` of this test is on a real Temporal."""
    return "temporal" in item.fixturenames or item.path.relative_to(ROOT / "tests").parts[0] not in _ON_THE_DRIVER
