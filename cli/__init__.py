"""The `sealflow` command."""
