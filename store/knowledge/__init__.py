"""Knowledge bases and datasets."""
