-- The run that a value belongs to, such as a token that it was given. The value goes when that run does.
ALTER TABLE vault ADD COLUMN run BIGINT;
CREATE INDEX vault_of_run ON vault (run) WHERE run IS NOT NULL;
