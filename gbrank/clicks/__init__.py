"""Learning from click logs: position bias, calibration, exploration and simulation."""
