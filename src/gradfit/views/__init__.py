"""Text, worked steps, plots and the HTML page. They draw what was recorded, and compute no descent."""
