"""AndroidWorld, as the suite `android-world`."""

from rollout.suites.android_world.suite import AndroidWorld

__all__ = ["AndroidWorld"]
