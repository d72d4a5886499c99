-- Transactions that are open at the same time add to different shards of a sum, so that none waits for another's row.
CREATE TABLE sharded_usage (
    tenant TEXT NOT NULL,
    day TEXT NOT NULL,
    -- The id of a saved flow, or else the flow's name.
    flow TEXT NOT NULL,
    model TEXT NOT NULL,
    calls BIGINT NOT NULL,
    prompt_tokens BIGINT NOT NULL,
    completion_tokens BIGINT NOT NULL,
    cost DOUBLE PRECISION NOT NULL,
    unpriced BIGINT NOT NULL,
    unmetered BIGINT NOT NULL,
    shard BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant, day, flow, model, shard)
);
INSERT INTO sharded_usage SELECT *, 0 FROM tenant_usage;
DROP TABLE tenant_usage;
ALTER TABLE sharded_usage RENAME TO tenant_usage;
