"""`safepoint guard`, which stands between an MCP host and an MCP server."""
