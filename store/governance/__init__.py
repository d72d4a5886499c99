"""A tenant's policy and its approvers' keys. Each change to them enters the ledger."""
