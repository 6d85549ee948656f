"""What a run is asked to do: `schema` has the keys, `load` merges files and overrides."""
