"""The Model Context Protocol, for a desktop agent whose key is bound to one person."""
