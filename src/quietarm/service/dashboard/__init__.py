"""The pages of a service. They load nothing from elsewhere, and work without their one script."""
