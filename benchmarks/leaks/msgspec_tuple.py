# Needs: msgspec==0.14.1
# Report: https://github.com/msgspec/msgspec/issues/379
# Right: msgpack Decoder.decode loses a reference when it decodes a variable-length tuple of over 16 items
# Function: mpack_decode_vartuple mpack_decode_list
# Fixed: msgspec==0.14.2
import msgspec


class Reading(msgspec.Struct):
    sensor: str
    samples: tuple[float, ...]


DECODER = msgspec.msgpack.Decoder(Reading)


def send(n):
    return msgspec.msgpack.encode({"sensor": f"s{n % 9}", "samples": [n / (k + 1) for k in range(24)]})


def mean(packet):
    reading = DECODER.decode(packet)
    return sum(reading.samples) / len(reading.samples)


for n in range(200_000):
    mean(send(n))
