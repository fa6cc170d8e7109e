"""slow_server.py FOLDER SECONDS: serve a folder on loopback, each request after a delay. Prints the port."""

import asyncio
import sys
from pathlib import Path

from aiohttp import web


async def main(folder: Path, delay: float) -> None:
    async def answer(request: web.BaseRequest) -> web.Response:
        await asyncio.sleep(delay)
        file = folder / request.path.lstrip("/")
        return web.Response(body=file.read_bytes()) if file.is_file() else web.Response(status=404)

    loop = asyncio.get_running_loop()
    server = await loop.create_server(web.Server(answer, access_log=None), "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), float(sys.argv[2])))
