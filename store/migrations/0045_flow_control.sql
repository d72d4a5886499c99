-- `store/runs/queue.py` explains the stages.
ALTER TABLE run_queue ADD COLUMN priority INTEGER NOT NULL DEFAULT 0;
-- Empty for a run that may start at once.
ALTER TABLE run_queue ADD COLUMN start_at TEXT NOT NULL DEFAULT '';
-- A digest of the lane and the run's concurrency key.
ALTER TABLE run_queue ADD COLUMN key_digest TEXT;
ALTER TABLE run_queue ADD COLUMN key_limit INTEGER;

DROP INDEX run_queue_in_order;
CREATE INDEX run_queue_in_order ON run_queue (stage, tenant, lane, priority DESC, run);
CREATE INDEX run_queue_by_key ON run_queue (key_digest, stage, priority DESC, run) WHERE key_digest IS NOT NULL;
CREATE INDEX run_queue_by_start ON run_queue (stage, start_at, run) WHERE stage = 'arriving';

-- Queued runs that have ended, until their places are given to others.
CREATE TABLE run_queue_endings (
    run BIGINT NOT NULL PRIMARY KEY,
    tenant TEXT NOT NULL
);
CREATE INDEX run_queue_endings_of_tenant ON run_queue_endings (tenant, run);
