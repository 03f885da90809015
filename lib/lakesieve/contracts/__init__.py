"""Reading data contracts, and checking rows against them."""
