"""Several labels a row: scores for all labels from shared work, then calibration and thresholds."""
