-- Earlier releases may have run without secure_delete, which leaves deleted data in free pages and in any table that
-- reused one. This row makes the first erasure clear them all. A new database has no signing key, and nothing to clear.
INSERT INTO scrubs (target, stage) SELECT '(free pages)', 'held' WHERE EXISTS (SELECT 1 FROM signing_keys);
