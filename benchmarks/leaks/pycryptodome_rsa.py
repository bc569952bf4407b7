# Needs: pycryptodome==3.14.0
# Report: https://github.com/Legrandin/pycryptodome/issues/595
# Right: IntegerGMP.__init__ and __int__ (Crypto/Math/_IntegerGMP.py) never mpz_clear their native temporary `tmp`
# Function: __gmpz_set_ui __gmpz_mul_2exp __gmpz_init_set
# Fixed: pycryptodome==3.14.1
import random

from Crypto.Hash import SHA256
from Crypto.PublicKey import RSA
from Crypto.Signature import pkcs1_15

KEY = RSA.generate(1024, randfunc=random.Random(1).randbytes)


def sign(n):
    return pkcs1_15.new(KEY).sign(SHA256.new(b"invoice %d" % n))


for n in range(2200):
    sign(n)
