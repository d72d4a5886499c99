"""Keeps secrets, and the credentials that a run is given, out of all that is recorded."""

from sealflow.activities.masking.masker import Masker
from sealflow.activities.masking.needles import SHORTEST
from sealflow.activities.masking.replacing import MARK
from sealflow.activities.masking.run_secrets import RunSecrets

__all__ = ["MARK", "SHORTEST", "Masker", "RunSecrets"]
