"""Sessions, kernels over batches, scratch and Delta tables: all that differs between engines."""
