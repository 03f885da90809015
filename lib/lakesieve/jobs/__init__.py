"""Jobs, each a list of checks, and the one runner that they share."""
