"""Uploads, and the files that runs save."""
