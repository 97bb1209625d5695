from browsers import chromium, phone, shared_phone, tab, visit  # noqa: F401
