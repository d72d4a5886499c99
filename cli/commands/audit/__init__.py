"""Commands about traces, keys and the ledger."""
