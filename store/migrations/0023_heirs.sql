-- A run that began with values from event `seq` of the run `source`: a conversation's next turn, or a triggered run.
CREATE TABLE heirs (
    run BIGINT NOT NULL,
    source BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    PRIMARY KEY (run, seq)
);
CREATE INDEX heirs_of_source ON heirs (source);

-- How often each run was erased, so that a copy which was read before an erasure is not committed after it.
CREATE TABLE erasures (
    run BIGINT NOT NULL PRIMARY KEY,
    times BIGINT NOT NULL
);
