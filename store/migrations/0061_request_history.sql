-- A user's history has requests of every kind and status, newest first.
CREATE INDEX requests_by_time ON requests (tenant, created_at, id);
