-- The most that each model call under a budget can use, from before it begins until its usage is committed.
CREATE TABLE reservations (
    id TEXT NOT NULL PRIMARY KEY,
    tenant TEXT NOT NULL,
    run BIGINT NOT NULL,
    -- It counts only while this worker lives.
    worker TEXT NOT NULL,
    tokens BIGINT NOT NULL,
    cost DOUBLE PRECISION NOT NULL
);
CREATE INDEX reservations_of_run ON reservations (tenant, run);
