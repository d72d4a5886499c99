-- Earlier uploads name their owner only in their documents.
UPDATE files SET owner = CAST(document AS JSON) -> 'about' ->> 'createdBy' WHERE run IS NULL;
