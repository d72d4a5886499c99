"""Each tenant's ledger, and its log of administrative changes."""
