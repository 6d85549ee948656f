"""The run folder: `config.yaml` and the `episodes` and `steps` Parquet data sets."""
