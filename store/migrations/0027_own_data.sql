-- Who uploaded a file, or started the run that saved it.
ALTER TABLE files ADD COLUMN owner TEXT;
UPDATE files SET owner = (SELECT started_by FROM runs WHERE key = files.run) WHERE run IS NOT NULL;
CREATE INDEX files_by_owner ON files (tenant, owner, complete, created_at) WHERE owner IS NOT NULL;

-- The saved flows whose runs were given an upload. It is hidden with any of them, also once those runs are gone.
CREATE TABLE upload_flows (
    tenant TEXT NOT NULL,
    file TEXT NOT NULL,
    workflow_id TEXT NOT NULL,
    PRIMARY KEY (tenant, file, workflow_id)
);

-- One person's runs of one flow. Either older index would read all of the person's runs, or all of the flow's.
CREATE INDEX runs_of_workflow_by_starter ON runs (tenant, workflow_id, started_by, key)
WHERE workflow_id IS NOT NULL AND started_by IS NOT NULL;
