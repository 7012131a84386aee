"""The only code that knows a host. Each host's library is imported when its module is."""
