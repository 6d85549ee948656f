"""MobileGym, as the suite `mobilegym`."""

from rollout.suites.mobilegym.suite import MobileGym

__all__ = ["MobileGym"]
