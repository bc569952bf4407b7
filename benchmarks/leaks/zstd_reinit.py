# Needs: zstandard==0.25.0
# Report: https://github.com/indygreg/python-zstandard/issues/296
# Right: calling ZstdCompressor.__init__ again drops the earlier native ZSTD context without freeing it
# Function: ZstdCompressor_init ZSTD_createCCtx ZSTD_createCCtxParams
import zstandard

PACKER = zstandard.ZstdCompressor()


def pack(n):
    PACKER.__init__(level=1 + n % 3)
    return PACKER.compress(text(n))


def text(n):
    return " ".join(f"row {n + k}" for k in range(4000))[:2000].encode()


for n in range(2500):
    pack(n)
