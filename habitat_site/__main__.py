"""`python -m habitat_site`, and the script that cron runs for an installed package."""

from habitat_site.cli import main

main()
