# Needs: pycapnp==2.2.3
# Report: https://github.com/capnproto/pycapnp/pull/398
# Right: _DynamicCapabilityClient._send_helper never deletes the C++ Request that it makes with new for each call
# Function: _send_helper
# Fixed: pycapnp==2.2.4
import asyncio
import tempfile
import time

import capnp

with tempfile.NamedTemporaryFile("w", suffix=".capnp") as file:
    file.write("@0xd1c3a5e7b9f20486; interface Shop { price @0 (sku :UInt32) -> (cents :UInt32); }")
    file.flush()
    SCHEMA = capnp.load(file.name)


class Shop(SCHEMA.Shop.Server):
    async def price(self, sku, **_):
        return sku % 500


async def total(shop, n):
    replies = [shop.price(n + k) for k in range(20)]
    return sum([(await reply).cents for reply in replies])


async def main():
    shop = SCHEMA.Shop._new_client(Shop())
    n, end = 0, time.process_time() + 4
    while time.process_time() < end:
        n += 1
        await total(shop, n)


asyncio.run(capnp.run(main()))
