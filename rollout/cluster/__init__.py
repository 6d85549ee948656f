"""Episodes on Ray actors. Apart from `rllib`, only this package imports Ray."""
