-- What an erasure must know of runs that retention has removed. These tables name runs by id, and outlive their rows.

-- The rows of `forks` and `heirs` of which either run is archived. `seq` is null for a fork.
CREATE TABLE archived_copies (
    tenant TEXT NOT NULL,
    source_id TEXT NOT NULL,
    copy_id TEXT NOT NULL,
    seq BIGINT
);
CREATE INDEX archived_copies_of_source ON archived_copies (tenant, source_id);

-- The uploads that an archived trace names.
CREATE TABLE archived_uploads (
    tenant TEXT NOT NULL,
    file_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    PRIMARY KEY (tenant, file_id, run_id)
);

-- One row for each erasure of a run. Whoever writes its trace to the archive hides these events in it.
CREATE TABLE erased_events (
    tenant TEXT NOT NULL,
    run_id TEXT NOT NULL,
    -- A list, as JSON.
    seqs TEXT NOT NULL
);
CREATE INDEX erased_events_of_run ON erased_events (tenant, run_id);

-- The uploads that an erased run no longer counts as using.
CREATE TABLE released_uploads (
    tenant TEXT NOT NULL,
    file_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    -- 1 until the erasure has seen whether anything else uses it.
    pending INTEGER NOT NULL,
    PRIMARY KEY (tenant, file_id, run_id)
);
