"""Balance, and the samplers that change it."""
