import httpx2
from prometheus_client.parser import text_string_to_metric_families

TOKEN = "scrape-4f1c9a7e"


def scrape(server):
    """Each sample's value, under its name followed by its labels' values."""
    headers = {"Authorization": f"Bearer {TOKEN}"}
    response = httpx2.get(f"{server.url}/prometheus", headers=headers, timeout=60, trust_env=False)
    assert response.status_code == 200, response.text
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
    }
