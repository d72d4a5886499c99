-- A row with `complete` -1 stands for the pieces of a removed file, until those have been deleted.
CREATE INDEX files_removed ON files (tenant) WHERE complete = -1;
