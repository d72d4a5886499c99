-- The reconciler reads each tenant's overdue runs a page at a time.
CREATE INDEX runs_due_by_tenant ON runs (tenant, due_at, key) WHERE due_at IS NOT NULL;
