# Needs: async-lru==2.0.4
# Report: https://github.com/aio-libs/async-lru/pull/199
# Right: the cached failure's traceback has __call__'s frame, whose local (exc) is the previous failure: an endless chain under the cache
# Fixed: async-lru==2.0.5
import asyncio

from async_lru import alru_cache


@alru_cache(maxsize=16)
async def price(sku):
    if sku == "gone":
        raise LookupError(sku)
    return len(sku)


async def checkout(n):
    basket = [f"item {n + k}" for k in range(20)]
    try:
        return len(basket) * await price("gone" if n % 4 == 0 else "tea")
    except LookupError:
        return 0


async def main():
    for n in range(60_000):
        await checkout(n)


asyncio.run(main())
