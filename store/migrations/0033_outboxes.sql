-- Changes of status, which commit in any order. They are moved to `run_changes` under a lock, so that the keys there
-- commit in order and a cursor skips none.
CREATE TABLE run_changes_outbox (
    key INTEGER PRIMARY KEY,
    tenant TEXT NOT NULL,
    run BIGINT NOT NULL,
    status TEXT NOT NULL,
    changed_at TEXT NOT NULL
);
CREATE INDEX run_changes_outbox_of_tenant ON run_changes_outbox (tenant, key);

-- The entries that have no index yet are the ledger's outbox.
CREATE INDEX ledger_outbox ON ledger (tenant, key) WHERE leaf_index IS NULL;
