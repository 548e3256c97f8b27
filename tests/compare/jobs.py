"""Jobs for another process, which must be able to import them."""

import os
import time

from freshrank.events import FreshrankError


def answer(value, tell):
    tell(1)
    return value, os.getpid()


def refuse(tell):
    raise FreshrankError("this seed cannot run")


def die(tell):
    os._exit(1)


def go_on(tell):
    while True:
        tell(0.5)
        time.sleep(0.01)
