"""Local models, loaded once in each worker."""
