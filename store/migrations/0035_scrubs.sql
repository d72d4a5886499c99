-- What is still to be cleared of erased data in the database's files, in the order of the keys.
CREATE TABLE scrubs (
    key INTEGER PRIMARY KEY,
    -- A table's name, '(free pages)' or '(log)'.
    target TEXT NOT NULL,
    -- 'due', or 'held' for the next erasure. SQLite has further stages for work that has begun.
    stage TEXT NOT NULL
);
