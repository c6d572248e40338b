"""What the calls return: the same in Python, over HTTP, from MCP and as the JSON of commands."""
