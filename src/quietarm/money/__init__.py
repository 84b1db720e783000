"""The budget: whole units of money, the spend meter and the private stop."""
