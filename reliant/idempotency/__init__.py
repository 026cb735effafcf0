"""The Idempotency-Key header: a repeated request is carried out once and gets the same reply."""
