"""What touches the screen: the contract of a back end, Chromium and Android."""
