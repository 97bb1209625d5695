from browsers import chromium, firefox, playground, playwright, visit  # noqa: F401
