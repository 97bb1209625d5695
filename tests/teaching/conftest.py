from browsers import chromium, firefox, phone, playground, shared_phone, tab, visit  # noqa: F401
