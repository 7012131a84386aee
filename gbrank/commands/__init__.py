"""One file for each command of `gbrank`."""
