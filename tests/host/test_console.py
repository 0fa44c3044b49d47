import threading

from dsci.host import console


def test_a_pipe_hears_of_a_slow_step_and_not_of_a_quick_one(capfd):
    before = set(threading.enumerate())

    def await_timers():
        for timer in set(threading.enumerate()) - before:
            timer.join()

    with console.announced_when_slow("environment", 0, unless=lambda: False):
        await_timers()
    with console.announced_when_slow("test parallel", 0, unless=lambda: True):
        await_timers()
    with console.announced_when_slow("sources", 60, unless=lambda: False):
        pass
    await_timers()
    assert capfd.readouterr() == ("", "...   environment\n")
