"""Reads CSV, and writes spreadsheets."""
