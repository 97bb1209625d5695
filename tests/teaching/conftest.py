from browsers import chromium, firefox, playground, tab, visit  # noqa: F401
