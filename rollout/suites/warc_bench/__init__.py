"""WARC-Bench, as the suite `warc-bench`."""

from rollout.suites.warc_bench.suite import WarcBench

__all__ = ["WarcBench"]
