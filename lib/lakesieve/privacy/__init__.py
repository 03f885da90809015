"""Finding personal data in text, and what takes its place."""
