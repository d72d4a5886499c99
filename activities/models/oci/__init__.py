"""Request signing for Oracle Cloud Infrastructure, written here because its SDK is half a gigabyte."""
