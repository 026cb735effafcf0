from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from reliant.llm import ProviderError, embedding
from reliant.llm.downloads import DownloadFailed


class Command(BaseCommand):
    help = "Fetch the model that RELIANT_EMBEDDING_MODEL names, try it, and print where it is."
    requires_system_checks = []

    def handle(self, **options: Any) -> None:
        try:
            embedding.download()
            embedder = embedding.required_embedder()
            embedder.embed(["Hello"])
        except (DownloadFailed, ProviderError) as error:
            raise CommandError(str(error)) from None
        folder = embedding.folder_of(settings.EMBEDDING_MODEL)
        self.stdout.write(str(folder) if folder.is_dir() else embedder.name)
