"""Each option's default, check and stored form."""
