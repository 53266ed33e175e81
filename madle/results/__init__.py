"""The messages that callers get, and their wording in terminals and reports."""
