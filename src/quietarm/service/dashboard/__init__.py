"""The pages of a service. They hold no script, and load nothing from anywhere."""
