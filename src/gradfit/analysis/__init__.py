"""Questions put to a fitted model: tests, effects and calibration."""
