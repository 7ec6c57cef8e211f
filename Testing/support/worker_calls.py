"""Calls that end their worker process, which must be able to import them."""

import os


def die():
    os._exit(9)


def die_once(mark):
    if not mark.exists():
        mark.touch()
        die()
    return ""
