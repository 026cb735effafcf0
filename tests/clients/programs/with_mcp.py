import asyncio
import os

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

# A key from `create_key --end-user-id`, which says whose memory this is.
KEY = {"Authorization": f"Bearer {os.environ['RELIANT_KEY']}"}


async def call(tool, **arguments):
    async with httpx2.AsyncClient(headers=KEY) as http:
        transport = streamable_http_client(f"{os.environ['RELIANT_URL']}/mcp", http_client=http)
        async with Client(transport) as client:
            result = await client.call_tool(tool, arguments)
    if result.is_error:
        raise SystemExit(result.content[0].text)
    return result


async def main():
    remembered = await call("remember", text="Lives in Ghent.")
    print((await call("recall", query="Where do I live?")).content[0].text)
    await call("forget", memory_id=remembered.structured_content["memory_id"])


asyncio.run(main())
