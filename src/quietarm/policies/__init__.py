"""Rules for choosing, each a function of releases and the current context."""
