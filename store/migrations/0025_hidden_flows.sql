-- The flows that are not for their whole tenant. A row outlives its flow's deletion, as the flow's runs do.
CREATE TABLE hidden_flows (
    tenant TEXT NOT NULL,
    workflow_id TEXT NOT NULL,
    -- Who sees it besides administrators. Each is empty if there is none.
    creator TEXT NOT NULL,
    group_id TEXT NOT NULL,
    PRIMARY KEY (tenant, workflow_id)
);

-- The saved flows, other than its own, whose definition or data a run holds. It is hidden with any of them.
CREATE TABLE held_flows (
    run BIGINT NOT NULL,
    workflow_id TEXT NOT NULL,
    PRIMARY KEY (run, workflow_id)
);
