"""What an auditor does with an export of a ledger: follow its entries, date them, check its runs and query them."""
