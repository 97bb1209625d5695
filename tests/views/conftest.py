from browsers import chromium, tab, visit  # noqa: F401
