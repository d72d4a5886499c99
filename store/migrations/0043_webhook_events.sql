-- A webhook with an event publishes that, and does not start its flow. Both are templates over the body.
ALTER TABLE webhooks ADD COLUMN event TEXT;
ALTER TABLE webhooks ADD COLUMN correlation_key TEXT;
