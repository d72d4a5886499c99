"""Root keys that stay in an HSM or a key service, and the short-lived keys that they certify for workers."""
