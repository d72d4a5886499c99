-- What a run is found by: its labels, the nodes that failed in it, and their error codes. The names of the last two
-- begin with a colon, which that of a label cannot.
CREATE TABLE run_terms (
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    run BIGINT NOT NULL,
    -- The event whose private part holds the value. It is null for a public value.
    seq BIGINT,
    PRIMARY KEY (tenant, name, value, run)
);
CREATE INDEX run_terms_of_run ON run_terms (run, name);

-- Runs from before there were terms. Their failures are read from their journals when they are first searched for.
CREATE TABLE unindexed_runs (
    run BIGINT NOT NULL PRIMARY KEY,
    tenant TEXT NOT NULL
);
CREATE INDEX unindexed_runs_of_tenant ON unindexed_runs (tenant, run);
INSERT INTO unindexed_runs SELECT key, tenant FROM runs WHERE status <> 'completed' AND fault IS NULL;
