"""Whose a legacy tag is (`ownership`), and moving its memories into Memory Stores.

`single` migrates one relationship, and `plan` and `plan_run` any number. Both end in
`apply.apply_choices`, which alone writes the copies. `importing` brings tags from elsewhere.
"""
