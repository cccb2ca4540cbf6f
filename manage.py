#!/usr/bin/env python
from habitat_site.cli import main

if __name__ == "__main__":
    main()
