"""Pictures as the bytes of a file, or as text for a page."""

import base64
import io

from PIL import Image


def png_bytes(picture: Image.Image) -> bytes:
    """Encode with light compression, which is several times as quick as the usual."""
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=3)
    return file.getvalue()


def jpeg_text(picture: Image.Image) -> str:
    """Give a picture as a JPEG in base64."""
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=70)
    return base64.b64encode(file.getvalue()).decode()
