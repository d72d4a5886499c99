"""Adding to knowledge bases and datasets, and searching them. It loads numpy, so import it late."""
