"""One module for each family of checks. None imports another."""
