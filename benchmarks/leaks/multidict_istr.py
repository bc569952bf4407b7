# Needs: multidict==6.3.2
# Report: https://github.com/aio-libs/multidict/issues/1131
# Right: making istr keys (CIMultiDict.items(), in forward) loses a reference to each key's string; building the CIMultiDict alone does not leak
# Function: IStr_New istr_new
# Fixed: multidict==6.4.3
from multidict import CIMultiDict


def receive(n):
    return CIMultiDict([("Host", "shop"), (f"X-Trace-{n}", "1"), ("Accept", "*/*")])


def forward(headers):
    return [f"{name}: {value}" for name, value in headers.items()]


for n in range(400_000):
    forward(receive(n))
