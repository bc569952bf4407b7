"""Keeps an image, and versions of it."""

from PIL import Image, ImageFilter

photo = Image.radial_gradient("L").resize((4000, 3000)).convert("RGB")
blurred = [photo.filter(ImageFilter.BoxBlur(radius)) for radius in (1, 2)]  # lean: pass
turned = [photo.rotate(angle) for angle in (10, 20, 30)]  # lean: pass
