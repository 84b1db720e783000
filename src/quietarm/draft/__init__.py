"""A first spec for a user's table, with every guess written beside it."""
