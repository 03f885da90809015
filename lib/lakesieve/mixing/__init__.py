"""Drawing rows from several sources to target shares, and weighting them by a reward."""
