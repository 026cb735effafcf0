#!/usr/bin/env python
from reliant.cli import main

if __name__ == "__main__":
    main()
