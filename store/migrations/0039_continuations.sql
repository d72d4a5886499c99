-- The run that has taken the place of a failed or cancelled one, to retry it or to undo it. There is only one.
CREATE TABLE continuations (
    run BIGINT NOT NULL PRIMARY KEY,
    child TEXT NOT NULL,
    kind TEXT NOT NULL
);
