"""From a document or a saved version to a flow that is ready to run."""
