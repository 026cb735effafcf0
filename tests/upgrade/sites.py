"""Ways to compare installations, and what they show."""


def differences(old, new, path=""):
    """Where `new` lacks something of `old`. It may have further fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        pairs = [(name, value, new.get(name, "(missing)")) for name, value in old.items()]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = zip(range(len(old)), old, new, strict=True)
    else:
        return [] if old == new else [f"{path}: {old!r:.300} became {new!r:.300}"]
    return [found for name, *both in pairs for found in differences(*both, f"{path} {name}")]


def rows_of(site):
    tables = site.query(
        "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
        if site.url
        else "SELECT name FROM sqlite_master WHERE type = 'table'"
    )
    return {name: sorted(site.query(f'SELECT * FROM "{name}"'), key=repr) for (name,) in tables}


def schema_of(site):
    if not site.url:
        return set(site.query("SELECT name, sql FROM sqlite_master"))
    return {
        *site.query("SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'"),
        *site.query(
            "SELECT conrelid::regclass::text, conname, pg_get_constraintdef(oid) FROM pg_constraint"
        ),
        *site.query(
            "SELECT table_name, column_name, data_type, is_nullable, column_default "
            "FROM information_schema.columns WHERE table_schema = 'public'"
        ),
    }
