from tests.privacy.conftest import scene, word  # noqa: F401
