"""The Model Context Protocol, over its official SDK."""
