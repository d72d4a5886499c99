"""The store: journals, flows, and the tables that are derived from them. Every call names a tenant."""
