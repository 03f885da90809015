"""Pure functions on Arrow and NumPy: no Spark, no I/O."""
