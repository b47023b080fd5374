"""Files and frames to typed columns and matrices; text features; splits."""
