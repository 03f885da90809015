"""What local models make of rows: vectors, neighbours, clusters, scores."""
