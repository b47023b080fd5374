"""The random forest: binning, growers, prediction and the estimator."""
