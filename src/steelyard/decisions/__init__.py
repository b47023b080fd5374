"""Goals, costs, calibration and decision rules."""
