-- The public keys with which approvers sign their votes. Only a passkey has a `credential_id` and a `site`.
CREATE TABLE approver_keys (
    tenant TEXT NOT NULL,
    id TEXT NOT NULL,
    user_id TEXT NOT NULL,
    name TEXT,
    public_key TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    credential_id TEXT,
    site TEXT,
    created_at TEXT NOT NULL,
    PRIMARY KEY (tenant, id),
    UNIQUE (tenant, fingerprint)
);
