"""What people read of a lake: a run's report, and one row's story."""
