"""The form of `--set` and `--vary`."""

import argparse


def assignments(text: str) -> list[tuple[str, float]]:
    try:
        return [
            (name, float(value)) for name, value in (item.split("=") for item in text.split(","))
        ]
    except ValueError:
        raise argparse.ArgumentTypeError(f"`{text}` is not NAME=NUMBER,NAME=NUMBER,...") from None
