-- The type of an entry that is not a run's, by which the latest of a type is found. Null in earlier releases' rows.
ALTER TABLE ledger ADD COLUMN kind TEXT;
CREATE INDEX ledger_by_kind ON ledger (tenant, kind, key) WHERE kind IS NOT NULL;

-- How many of a run's events a checkpoint has committed to while it was open.
CREATE TABLE ledger_progress (
    run BIGINT NOT NULL PRIMARY KEY,
    event_count BIGINT NOT NULL
);
