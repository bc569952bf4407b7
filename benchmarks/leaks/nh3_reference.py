# Needs: nh3==0.2.18
# Report: https://github.com/messense/nh3/issues/49
# Right: PyO3's PyString::to_str keeps a UTF-8 copy (bytes) of the text that each nh3.clean call is given
# Function: PyString::to_str
# Fixed: nh3==0.2.19
import time

import nh3


def comment(n):
    return "".join(f"<p style='color: red'>Order <i>{n + k}</i> came late</p>" for k in range(30))


def publish(html):
    return nh3.clean(html)


n, end = 0, time.process_time() + 4
while time.process_time() < end:
    n += 1
    publish(comment(n))
