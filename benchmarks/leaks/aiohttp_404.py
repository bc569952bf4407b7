# Needs: aiohttp==3.10.10
# Report: https://github.com/aio-libs/aiohttp/pull/9852
# Right: web_app's unbounded middleware cache (_build_middlewares) gains an entry for each 404's SystemRoute
# Fixed: aiohttp==3.10.11
import asyncio

import aiohttp
from aiohttp import web


@web.middleware
async def stamp(request, handler):
    response = await handler(request)
    response.headers["X-Shop"] = "1"
    return response


async def home(request):
    return web.Response(text="hello")


async def main():
    app = web.Application(middlewares=[stamp])
    app.router.add_get("/", home)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    base = f"http://127.0.0.1:{runner.addresses[0][1]}"
    async with aiohttp.ClientSession(base) as client:
        for n in range(5000):
            async with client.get("/favicon.ico" if n % 2 else "/") as reply:
                await reply.read()
    await runner.cleanup()


asyncio.run(main())
