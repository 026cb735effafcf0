"""One sender for execution webhooks and conversation callbacks."""
