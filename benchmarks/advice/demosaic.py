"""Turns a camera's raw picture into colours."""

import numpy as np
from colour_demosaicing import demosaicing_CFA_Bayer_Menon2007

picture = demosaicing_CFA_Bayer_Menon2007(np.random.default_rng(0).random((1000, 1200)))
print(round(picture.mean(), 6))
