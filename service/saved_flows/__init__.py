"""Editing saved flows, and starting their versions."""
