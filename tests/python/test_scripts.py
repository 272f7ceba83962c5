"""What a script's functions find on a local worker."""

import os
import sys
import threading
from pathlib import Path

import rfaas
from support import run_script


def test_a_script_needs_no_main_guard(tmp_path):
    text = """
        import dataclasses, enum, rfaas

        class Colour(enum.Enum):
            RED = 1

        class Refused(Exception):
            pass

        scale = 2

        @dataclasses.dataclass
        class Point:
            x: int
            def scaled(self):
                return Point(scale * self.x)

        def refuse():
            raise Refused("no")

        def factorial(n):
            return 1 if n < 2 else n * factorial(n - 1)

        print("once")
        with rfaas.Executor(2) as pool:
            assert pool.submit(Point(1).scaled).result() == Point(2)
            assert pool.submit(lambda: Colour.RED).result() is Colour.RED
            assert type(pool.submit(refuse).exception()) is Refused
            assert list(pool.map(factorial, range(5))) == [1, 1, 2, 6, 24]
            assert pool.submit(lambda a: lambda b: a + b, 1).result()(2) == 3
        scale = 3
        print(Point(1).scaled())
    """
    assert run_script(tmp_path, text) == "once\nPoint(x=3)\n"


def test_what_a_script_makes_with_functools_typing_and_enum_travels(tmp_path):
    text = """
        import enum, functools, typing, rfaas

        Id, P, Ts = typing.NewType("Id", int), typing.ParamSpec("P"), typing.TypeVarTuple("Ts")

        @functools.cache
        def fibonacci(n: Id, unused: typing.Callable[P, tuple[*Ts]] = None):
            return Id(n) if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        @functools.singledispatch
        def kind(value): return "other"
        kind.register(int, lambda value: "int")

        class Planet(enum.Enum):
            EARTH = 6, 2
            def __init__(self, mass, radius):
                self.mass = mass

        class Orbit:
            @functools.cached_property
            def mass(self): return Planet.EARTH.mass
            @functools.lru_cache(maxsize=2)
            def scaled(self, factor): return factor * self.mass

        with rfaas.Executor(1) as pool:
            print(pool.submit(fibonacci, 80).result(), pool.submit(lambda: fibonacci).result()(10))
            print(*pool.map(kind, [1, "a"]), pool.submit(lambda: Orbit().scaled(7)).result())
            print(pool.submit(lambda one: one, Planet.EARTH).result() is Planet.EARTH)
    """
    assert run_script(tmp_path, text) == "23416728348467685 55\nint other 42\nTrue\n"


def test_a_function_sees_the_values_that_it_had_when_it_was_submitted(tmp_path):
    text = """
        import rfaas

        def helper(): return offset
        def by_global(): return helper()
        def by_default(a=1, *, b=1): return a, b
        def by_attribute(): return getattr(by_attribute, "mark", None)
        def by_shadowing(): return abs(-1)
        def by_list(): return list(items)
        def counting():
            global offset
            offset += 1
            return offset
        def make():
            value = 1
            def change(new):
                nonlocal value
                value = new
            return (lambda: value), change

        offset, items = 1, [1]
        by_closure, change = make()
        functions = by_global, by_default, by_attribute, by_shadowing, by_list, by_closure, counting
        with rfaas.Executor(1) as pool:
            before = [pool.submit(f) for f in functions * 2]
            offset, by_attribute.mark, abs = 2, "m", str
            by_default.__kwdefaults__["b"] = 2
            items.append(2)
            change(2)
            after = [pool.submit(f) for f in functions]
            def helper(): return "redefined"
            by_default.__defaults__ = (3,)
            last = [pool.submit(f) for f in functions[:2]]
            argument = [1]
            changed = pool.submit(list, argument)
            argument.append(2)
            for futures in before[:7], before[7:], after, last, [changed]:
                print([future.result() for future in futures])
    """
    assert run_script(tmp_path, text).splitlines() == [
        *["[1, (1, 1), None, 1, [1], 1, 2]"] * 2,
        "[2, (1, 2), 'm', '-1', [1, 2], 2, 3]",
        "['redefined', (3, 2)]",
        "[[1]]",
    ]


def test_the_globals_that_an_initializer_sets_are_the_workers_own(tmp_path):
    text = """
        import os, rfaas

        model, cache, factor, calls = None, {}, 1, 0

        def load(name):
            global model, calls
            model, calls = name, 0
            cache["loaded"] = factor

        def predict(x):
            global calls
            calls += 1
            return model, cache, calls, factor * x

        with rfaas.Executor(1, initializer=load, initargs=["m"]) as pool:
            print(pool.submit(predict, 5).result())
            factor = 2
            print(pool.submit(predict, 5).result())
            pool.submit(os._exit, 1).exception()
            print(pool.submit(predict, 5).result())
    """
    assert run_script(tmp_path, text).splitlines() == [
        "('m', {'loaded': 1}, 1, 5)",
        "('m', {'loaded': 1}, 2, 10)",
        "('m', {'loaded': 1}, 1, 10)",
    ]


def test_what_a_task_prints_goes_to_the_callers_stdout(tmp_path):
    text = """
        import os, rfaas
        with rfaas.Executor(1) as pool:
            list(pool.map(print, range(5000)))
            pool.submit(os.system, "echo child").result()
            pool.submit(print, "unfinished", end="").result()
    """
    assert run_script(tmp_path, text).split("\n") == [*map(str, range(5000)), "child", "unfinished"]


def test_a_worker_ends_as_a_program_does_but_a_stray_thread_cannot_keep_it(tmp_path):
    text = """
        import atexit, sys, threading, rfaas

        def leave_thread():
            sys.modules["_rfaas_worker.main"]._EXIT_SECONDS = 0.01
            threading.Thread(target=threading.Event().wait).start()

        for task in lambda: atexit.register(print, "handler") and None, leave_thread:
            with rfaas.Executor(1) as pool:
                pool.submit(task).result()
    """
    assert run_script(tmp_path, text) == "handler\n"


def test_a_forked_child_cannot_use_the_pool_and_does_it_no_harm(tmp_path):
    text = """
        import os, sys, rfaas
        with rfaas.Executor(1) as pool:
            pending = pool.submit(abs, -1)
            if os.fork() == 0:
                try:
                    pool.submit(abs, -2)
                except rfaas.Error as error:
                    print(error.code)
                with rfaas.Executor(1) as own:
                    print(own.submit(abs, -3).result())
                sys.exit()
            assert os.wait()[1] == 0
            print(pending.result(), pool.submit(abs, -4).result())
    """
    assert run_script(tmp_path, text) == "InvalidArgument\n3\n1 4\n"


def test_a_worker_has_the_callers_folder_path_and_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "more")
    monkeypatch.setenv("RFAAS_TEST_VALUE", "caf\udce9 =")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    (tmp_path / "marshal.py").write_text("raise SystemExit")

    def surroundings():
        variables = {name: value for name, value in os.environ.items() if name != "RFAAS_FILES"}
        is_main = threading.current_thread() is threading.main_thread()
        return Path.cwd(), sys.path, sys.executable, sys.argv, variables, is_main

    with rfaas.Executor(1) as pool:
        assert pool.submit(surroundings).result() == surroundings()


def test_there_may_be_more_workers_than_cores(gate):
    count = len(os.sched_getaffinity(0)) + 3
    with rfaas.Executor(count) as pool:
        results = pool.map(gate.hold, range(count))
        assert len(gate.wait_for(count)) == count
        gate.open()
        assert list(results) == list(range(count))


def test_a_task_may_make_a_pool_of_its_own(pool):
    def nested():
        with rfaas.Executor(1) as inner:
            return inner.submit(lambda: "inner").result()

    assert pool.submit(nested).result() == "inner"
