-- How a chunk's words were turned into its terms. A search first rebuilds those of an earlier version.
ALTER TABLE chunks ADD COLUMN terms_version INTEGER NOT NULL DEFAULT 1;
CREATE INDEX chunks_by_terms_version ON chunks (collection, terms_version);
