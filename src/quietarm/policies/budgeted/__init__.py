"""What budgeted policies share. A file here that defines `POLICY` adds one."""
