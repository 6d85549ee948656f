"""The run folder: `config.yaml`, its Parquet data sets, and its log."""
