"""File formats and record layouts, in and out."""
