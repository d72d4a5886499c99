-- A tenant's runs up to this key were stored before the words of inputs were indexed. Searches work the number down.
CREATE TABLE search_backlog (
    tenant TEXT NOT NULL PRIMARY KEY,
    last_key BIGINT NOT NULL
);
INSERT INTO search_backlog SELECT tenant, max(key) FROM runs GROUP BY tenant;
