"""Ensembles, cost-sensitive and one-class learners; decision rules and calibration."""
