-- Every key in an HSM or a key service that has certified the workers' keys here.
CREATE TABLE root_keys (
    key_id TEXT NOT NULL PRIMARY KEY,
    public_key TEXT NOT NULL,
    created_at TEXT NOT NULL,
    retired_at TEXT
);

-- 0 for a secret that was only ever used beside a root. Auditors must not be told to trust its key.
ALTER TABLE signing_keys ADD COLUMN has_sealed INTEGER NOT NULL DEFAULT 1;
