# Needs: gmpy2==2.2.1
# Report: https://github.com/gmpy2/gmpy2/issues/511
# Right: GMPy_MPFR_New initializes a recycled mpfr again, and so drops its earlier digits (native)
# Function: GMPy_MPFR_New mpfr_init2
# Fixed: gmpy2==2.2.2
import time

import gmpy2


def statement(n):
    return ",".join(str(n + k) for k in range(60))


def interest(line):
    return float(gmpy2.mpfr(line.partition(",")[0]) * 1.05)


n, end = 0, time.process_time() + 4
while time.process_time() < end:
    n += 1
    interest(statement(n))
