"""Knowledge bases, datasets, documents and outside databases."""
