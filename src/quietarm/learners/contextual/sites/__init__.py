"""Learners for the sites of a federation, each of which weighs the shared model against its own."""
