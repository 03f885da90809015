"""Where files are: in a local or mounted folder, or in S3."""
