# Needs: app-store-server-library==1.2.0
# Report: https://github.com/apple/app-store-server-library-python/issues/90
# Right: linecache.cache keeps the source cattrs generates, as _get_cattrs_converter builds a new converter for every call
# Fixed: app-store-server-library==1.3.0
import base64
import json
import time

from appstoreserverlibrary.models.Environment import Environment
from appstoreserverlibrary.signed_data_verifier import SignedDataVerifier

VERIFIER = SignedDataVerifier([], False, Environment.LOCAL_TESTING, "com.example.shop")


def part(value):
    return base64.urlsafe_b64encode(json.dumps(value).encode()).rstrip(b"=").decode()


def redeem(n):
    claims = {"transactionId": str(n), "bundleId": "com.example.shop", "environment": "LocalTesting"}
    token = f"{part({'alg': 'ES256'})}.{part(claims)}.AAAA"
    return VERIFIER.verify_and_decode_signed_transaction(token).transactionId


n, end = 0, time.process_time() + 2.5
while time.process_time() < end:
    n += 1
    redeem(n)
