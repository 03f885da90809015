"""Finding wrong labels: a classifier, and what its mistakes say of the noise."""
