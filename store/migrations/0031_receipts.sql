-- One row for each idempotency key in use. The reply to its request is in the vault, under the same name.
CREATE TABLE receipts (
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    -- Renewed while the request is being served, and null once it is done.
    held_until TEXT,
    expires_at TEXT NOT NULL,
    PRIMARY KEY (tenant, name)
);
CREATE INDEX receipts_by_expiry ON receipts (expires_at);
