-- A single-use address that resumes a wait. A retry or a fork has a copy of each row of its parent.
CREATE TABLE callbacks (
    run BIGINT NOT NULL,
    -- The SHA-256 of the token in the address.
    digest TEXT NOT NULL,
    tenant TEXT NOT NULL,
    -- The idempotency key of the effect that made it, and what its token is derived from. A fork's copy has no key.
    effect TEXT,
    seed TEXT NOT NULL,
    -- As in `event_waits`.
    address TEXT NOT NULL,
    -- 1 once a wait for it has begun, or a retry has taken it over. It then works only while a wait is open.
    awaited INTEGER NOT NULL,
    -- Once it is used: a keyed digest by which a repeat of the call is told, and the call as JSON.
    delivery TEXT,
    received BYTEA,
    PRIMARY KEY (run, digest)
);
CREATE INDEX callbacks_by_digest ON callbacks (digest);
CREATE INDEX callbacks_by_effect ON callbacks (run, effect);
CREATE INDEX callbacks_by_address ON callbacks (run, address);

ALTER TABLE event_waits ADD COLUMN unit TEXT;
ALTER TABLE event_waits ADD COLUMN due_at TEXT;
CREATE INDEX event_waits_by_node ON event_waits (run, path, node_id) WHERE receipt IS NULL;
