"""Several methods on the same splits, and their leaderboard."""
