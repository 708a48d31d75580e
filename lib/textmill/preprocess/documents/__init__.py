"""The document model and its Parquet form."""
