"""What a cell means: missing, a number, a date or a label. The same rules serve every format."""
