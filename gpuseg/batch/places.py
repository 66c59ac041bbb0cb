"""Where an output will really lie, before it is written."""

import functools
import os

from gpuseg.batch.settings import Settings, Task
from gpuseg.errors import InputError
from gpuseg.system.portable import IS_CASE_BLIND
from gpuseg.system.special import is_special


class Places:
    """One key for all spellings of a path, whether or not the file exists yet."""

    def __init__(self) -> None:
        self._real_folder = functools.cache(os.path.realpath)

    def key(self, path: str) -> str:
        name = os.path.basename(path)
        key = self._real_folder(path.removesuffix(name)) + os.sep + name
        return key.casefold() if IS_CASE_BLIND else key


def actual_output(task: Task, settings: Settings) -> str:
    return task.output(settings.format, page_count(task, settings) if task.chosen else 1)


def page_count(task: Task, settings: Settings) -> int:
    if task.slices or task.grid:
        return len(task.files)
    if not is_special(task.input):
        try:
            with settings.open(task.input) as image:
                return len(image.pages)
        except InputError:
            pass  # It is reported when its turn comes.
    return 1
