"""Passes an app's own calls to a provider, with the person's memory. It translates nothing."""
