# Needs: pyOpenSSL==22.1.0
# Report: https://github.com/pyca/pyopenssl/pull/1170
# Right: CRL.export never frees its BIO_new and ASN1_TIME_new (native)
# Function: BIO_new ASN1_TIME_new X509_gmtime_adj
# Fixed: pyOpenSSL==23.0.0
from cryptography.hazmat.primitives import serialization as s
from cryptography.hazmat.primitives.asymmetric import ec
from OpenSSL import crypto

pem = ec.generate_private_key(ec.SECP256R1()).private_bytes(
    s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption()
)
KEY = crypto.load_privatekey(crypto.FILETYPE_PEM, pem)
CA = crypto.X509()
CA.get_subject().CN = "shop"


def publish():
    return crypto.CRL().export(CA, KEY, days=1, digest=b"sha256")


for _ in range(18_000):
    publish()
