-- A removed user keeps a row, disabled and without roles. Otherwise their identity provider could sign them in again,
-- and the triggers of their flows would run as an editor.
ALTER TABLE users ADD COLUMN removed INTEGER NOT NULL DEFAULT 0;
