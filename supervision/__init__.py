"""Work that runs in the background, and what becomes of its errors."""
