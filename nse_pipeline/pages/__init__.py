"""The pages that show stored data in a browser, and the report as one file."""
