from browsers import chromium, firefox, playground, visit  # noqa: F401
