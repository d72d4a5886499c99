"""Calls users' Python, so that whatever it does harms only its own call."""
