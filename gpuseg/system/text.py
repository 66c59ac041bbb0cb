"""Turns bytes into text where a format does not say how they are encoded."""


def decode_text(data: bytes, legacy: str = "cp1252") -> str:
    """Decode UTF-8, or else the `legacy` encoding that older programs write."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode(legacy, "replace")
