-- Notices that are yet to be sent: one for each event of a request and each channel. What they say is in the journal.
CREATE TABLE notices (
    run BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    -- The name of a connection, or empty for the tenant's request webhook.
    channel TEXT NOT NULL,
    tenant TEXT NOT NULL,
    request TEXT NOT NULL,
    send_at TEXT NOT NULL,
    tries INTEGER NOT NULL,
    PRIMARY KEY (run, seq, channel)
);
CREATE INDEX notices_to_send ON notices (send_at);

INSERT INTO notices
SELECT q.run, (SELECT max(e.seq) FROM request_events e WHERE e.run = q.run AND e.request = q.id), '', q.tenant, q.id,
    q.announce_at, q.announcements
FROM requests q WHERE q.announce_at IS NOT NULL;

DROP INDEX requests_to_announce;
ALTER TABLE requests DROP COLUMN announce_at;
ALTER TABLE requests DROP COLUMN announcements;
-- The connections that the request names, as JSON. If null, the tenant's setting applies.
ALTER TABLE requests ADD COLUMN channels TEXT;
