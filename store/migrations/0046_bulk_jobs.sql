-- One action on a fixed set of runs.
CREATE TABLE bulk_jobs (
    key INTEGER PRIMARY KEY,
    tenant TEXT NOT NULL,
    id TEXT NOT NULL,
    action TEXT NOT NULL,
    rate DOUBLE PRECISION NOT NULL,
    created_by TEXT,
    created_at TEXT NOT NULL,
    -- JSON: whose rights it acts with.
    caller TEXT NOT NULL,
    -- The process that works on it. Once that one's lease has lapsed, a server takes over.
    worker TEXT NOT NULL,
    total INTEGER NOT NULL,
    status TEXT NOT NULL,
    done INTEGER NOT NULL,
    skipped INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    ended_at TEXT,
    UNIQUE (tenant, id)
);
CREATE INDEX bulk_jobs_newest ON bulk_jobs (tenant, key);
CREATE INDEX bulk_jobs_running ON bulk_jobs (status) WHERE status = 'running';

CREATE TABLE bulk_items (
    job BIGINT NOT NULL,
    run BIGINT NOT NULL,
    outcome TEXT NOT NULL,
    -- The run that a retry or an undo started.
    new_run_id TEXT,
    message TEXT,
    PRIMARY KEY (job, run)
);
CREATE INDEX bulk_items_by_outcome ON bulk_items (job, outcome, run);
CREATE INDEX bulk_items_of_run ON bulk_items (run);
