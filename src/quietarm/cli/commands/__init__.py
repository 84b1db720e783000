"""One module a command; each registers itself on import."""
