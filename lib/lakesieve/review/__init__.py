"""The web app in which people decide on a lake's findings."""
