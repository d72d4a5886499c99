-- Every version of each tenant's policy. The highest is in force.
CREATE TABLE policies (
    tenant TEXT NOT NULL,
    version INTEGER NOT NULL,
    text TEXT NOT NULL,
    digest TEXT NOT NULL,
    set_by TEXT,
    set_at TEXT NOT NULL,
    PRIMARY KEY (tenant, version)
);
