"""The tables, by subject. A change here needs a migration, which a test enforces."""
