"""The settings of one sealflow process."""
