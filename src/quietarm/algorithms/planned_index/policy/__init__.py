"""Planning the next rounds from the releases. Start with `index`."""
