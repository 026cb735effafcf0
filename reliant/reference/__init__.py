"""The API reference. It describes the views from outside, so it adds nothing to a request."""
