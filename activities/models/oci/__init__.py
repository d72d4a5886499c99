"""Oracle Cloud Infrastructure: who signs a request, and how. Its SDK is half a gigabyte, of which we need this much."""
