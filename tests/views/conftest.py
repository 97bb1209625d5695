from browsers import chromium, firefox, playwright, visit  # noqa: F401
