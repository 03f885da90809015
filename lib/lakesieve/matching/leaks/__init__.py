"""Finding the items of references in the rows of the sources."""
