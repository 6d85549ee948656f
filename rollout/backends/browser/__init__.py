"""The Chromium back end.

Playwright launches the browser and serves tasks and most input. Observing, settling and guarding
use a DevTools socket of our own, where calls can be in flight together and large replies are
parsed once.
"""
