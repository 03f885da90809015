"""Small, mergeable descriptions of tables, and how far apart two of them are."""
