-- The user who published it, who counts as a starter of the runs that it sets off.
ALTER TABLE events ADD COLUMN published_by TEXT;
