"""Each format → a raw table: named columns, with cells as they were stored."""
