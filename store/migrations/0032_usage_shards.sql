-- Transactions that are open at the same time add to different shards of a sum, so that none waits for another's row.
-- `tenant_usage` keeps the earlier sums, and workers of the earlier release add to it until they are replaced.
CREATE TABLE tenant_usage_shards (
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
    shard BIGINT NOT NULL,
    PRIMARY KEY (tenant, day, flow, model, shard)
);
