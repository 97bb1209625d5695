"""The playground: a live page whose every step comes from the real loop."""
