"""The Android back end: adb-shell to a device, and android_env's task files."""
