-- One flow's runs in a period. Either index alone would read all of the flow's runs, or all of the period's.
CREATE INDEX runs_of_workflow_by_start ON runs (tenant, workflow_id, started_at, key) WHERE workflow_id IS NOT NULL;
