"""The alternatives to Reliant. Each runs in an environment of its own."""
