"""Made-up secrets. Keys are put together here, so that no scanner takes this file for a leak."""

CARD = "4111 1111 1111 1111"
TAIL = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
API_KEY = "sk-" + f"proj-{TAIL}"
TOKEN = "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0NTY3ODkwIn0.dozjgNryP4J3jVmNHl0w5N_XgL0n3I9PlF"
KEY_LINES = f"MIIEvQIBADANBg{TAIL}\n{TAIL[::-1]}+/Qw==\n"
PRIVATE_KEY = "-----BEGIN RSA " + f"PRIVATE KEY-----\n{KEY_LINES}-----END RSA PRIVATE KEY-----"
