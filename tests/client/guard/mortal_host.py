"""A host that a test can kill. It makes one call, and then waits."""

import asyncio
import json
import os
import sys

import mcp


async def main(command, tool, arguments):
    server = mcp.StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ))
    async with mcp.Client(server) as client:
        print("connected", flush=True)
        if tool:
            print((await client.call_tool(tool, arguments)).is_error, flush=True)
        await asyncio.sleep(120)


asyncio.run(main(*json.loads(sys.argv[1])))
