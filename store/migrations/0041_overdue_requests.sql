-- When a request becomes overdue. For earlier requests it is null until it is read from their journals.
ALTER TABLE requests ADD COLUMN overdue_at TEXT;
CREATE INDEX requests_by_overdue_time ON requests (tenant, overdue_at) WHERE status = 'pending';
