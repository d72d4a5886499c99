"""The error that the journal and the ledger share."""

from sealflow.flows.errors import SealflowError


class IntegrityError(SealflowError):
    """What the store returned is not what was committed to it."""
