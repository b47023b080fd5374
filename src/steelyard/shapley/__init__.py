"""SHAP values by input column, for any classifier."""
