"""`anymetal doctor`, which checks an installation and prints a report for a bug."""
