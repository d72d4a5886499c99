-- Earlier uploads name their owner only in their documents.
UPDATE files SET owner = json_extract(document, '$.about.createdBy') WHERE run IS NULL;
