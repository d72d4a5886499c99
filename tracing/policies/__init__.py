"""A tenant's rules for effects. The engine enforces them and an auditor checks them, both by this code."""
