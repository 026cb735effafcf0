"""Speed and scale measurements. Each module with a `main` is a command: see README.md."""
