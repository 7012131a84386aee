"""Trees in a form that belongs to no host, and the formats of search engines."""
