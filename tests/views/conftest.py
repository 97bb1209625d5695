from browsers import chromium, visit  # noqa: F401
